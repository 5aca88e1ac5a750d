locals {
  backups = "s3://${aws_s3_bucket.this["backups"].id}"

  client_secret_arns = try(var.oidc.client_secret_arn, null) == null ? [] : [var.oidc.client_secret_arn]
}

module "gateway" {
  source       = "../node"
  foundationdb = local.foundationdb
  package      = local.packages.gateway
  apt_packages = ["awscli"]

  gateway = {
    public_url   = "https://${var.endpoint.hostname}"
    listen       = "0.0.0.0:${local.ports.api}"
    hooks_listen = var.webhooks == null ? null : "0.0.0.0:${local.ports.hooks}"
    admin_token  = concat(local.read_secret, [aws_secretsmanager_secret_version.token["admin"].secret_id])
    secret_key   = concat(local.read_secret, [aws_secretsmanager_secret_version.secret_key.secret_id])
    worker_tokens = [for name, pool in var.worker_pools : {
      command = concat(local.read_secret, [aws_secretsmanager_secret_version.token["worker-${name}"].secret_id])
      groups  = pool.groups
    }]
    oidc = var.oidc == null ? null : {
      issuer        = var.oidc.issuer
      client_id     = var.oidc.client_id
      client_secret = one([for arn in local.client_secret_arns : concat(local.read_secret, [arn])])
      scopes        = var.oidc.scopes
      name_claim    = var.oidc.name_claim
      groups_claim  = var.oidc.groups_claim
      sign_in_for   = var.oidc.sign_in_for
    }
    backup = {
      recipients = var.backups.recipients
      hours      = var.backups.hours
      exists     = "aws s3 ls \"${local.backups}/$name\""
      keep       = "aws s3 cp --only-show-errors \"$file\" \"${local.backups}/$name\""
    }
  }

  environment = merge(
    var.gateways.environment,
    { AWS_REGION = data.aws_region.this.region, PORPOISE_BUCKET = "s3://${aws_s3_bucket.this["artifacts"].id}" },
    var.otlp_endpoint == null ? {} : { OTEL_EXPORTER_OTLP_ENDPOINT = var.otlp_endpoint },
  )
}

module "gateway_template" {
  source            = "./template"
  name              = "${var.name}-gateway"
  image_id          = local.image_id
  instance_type     = var.gateways.instance_type
  disk_gib          = var.gateways.disk_gib
  key_name          = try(var.ssh.key_name, null)
  security_group_id = aws_security_group.this["gateway"].id
  cloud_config      = module.gateway.cloud_config

  permissions = [
    { actions = ["secretsmanager:GetSecretValue"], resources = concat([aws_secretsmanager_secret.secret_key.arn], values(aws_secretsmanager_secret.token)[*].arn, local.client_secret_arns) },
    { actions = ["s3:GetObject"], resources = ["${aws_s3_bucket.this["packages"].arn}/gateway/*"] },
    { actions = ["s3:ListBucket"], resources = [aws_s3_bucket.this["artifacts"].arn, aws_s3_bucket.this["backups"].arn] },
    { actions = ["s3:GetObject", "s3:PutObject", "s3:DeleteObject", "s3:AbortMultipartUpload"], resources = ["${aws_s3_bucket.this["artifacts"].arn}/*"] },
    { actions = ["s3:PutObject", "s3:AbortMultipartUpload"], resources = ["${aws_s3_bucket.this["backups"].arn}/*"] },
  ]
}

resource "aws_autoscaling_group" "gateway" {
  name                      = "${var.name}-gateway"
  min_size                  = var.gateways.size
  max_size                  = var.gateways.max_size
  vpc_zone_identifier       = values(var.network.private_subnets)
  target_group_arns         = values(aws_lb_target_group.this)[*].arn
  health_check_type         = "ELB"
  health_check_grace_period = 900
  default_instance_warmup   = 300

  launch_template {
    id      = module.gateway_template.id
    version = module.gateway_template.latest_version
  }
  # A new gateway is ready before an old one goes.
  instance_refresh {
    strategy = "Rolling"
    preferences {
      min_healthy_percentage = 100
      max_healthy_percentage = 200
    }
  }

  depends_on = [aws_volume_attachment.store, aws_lb_listener.this, aws_vpc_security_group_ingress_rule.link]
}

resource "aws_autoscaling_policy" "gateway" {
  name                   = "cpu"
  autoscaling_group_name = aws_autoscaling_group.gateway.name
  policy_type            = "TargetTrackingScaling"

  target_tracking_configuration {
    target_value = 60
    predefined_metric_specification {
      predefined_metric_type = "ASGAverageCPUUtilization"
    }
  }
}
