# The values are written once, and are in no plan, state or user data.
locals {
  tokens = merge({ admin = "admin-token" }, { for name in keys(var.worker_pools) : "worker-${name}" => "worker-token-${name}" })

  read_secret = concat(local.aws, ["secretsmanager", "get-secret-value", "--query", "SecretString", "--output", "text", "--secret-id"])
}

ephemeral "random_password" "token" {
  for_each = local.tokens
  length   = 48
  special  = false
}

resource "aws_secretsmanager_secret" "token" {
  for_each    = local.tokens
  name_prefix = "${var.name}/${each.value}-"
}

resource "aws_secretsmanager_secret_version" "token" {
  for_each                 = local.tokens
  secret_id                = aws_secretsmanager_secret.token[each.key].id
  secret_string_wo         = ephemeral.random_password.token[each.key].result
  secret_string_wo_version = 1
  # A label of its own keeps this version when the operator stores later ones, so Terraform never makes it again.
  version_stages = ["AWSCURRENT", "first"]

  lifecycle {
    ignore_changes = [version_stages]
  }
}

ephemeral "random_password" "secret_key" {
  length  = 64
  special = false
}

resource "aws_secretsmanager_secret" "secret_key" {
  name_prefix = "${var.name}/secret-key-"
}

resource "aws_secretsmanager_secret_version" "secret_key" {
  secret_id                = aws_secretsmanager_secret.secret_key.id
  secret_string_wo         = base64sha256(ephemeral.random_password.secret_key.result)
  secret_string_wo_version = 1
  version_stages           = ["AWSCURRENT", "first"]

  lifecycle {
    ignore_changes = [version_stages]
  }
}
