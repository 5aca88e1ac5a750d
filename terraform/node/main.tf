locals {
  role = var.store != null ? "store" : var.gateway != null ? "gateway" : "worker"

  # Each role's file gives its part of these. The parts of the other roles are empty.
  packages = concat(local.foundationdb_packages, var.package == null ? [] : [merge(var.package, { name = "porpoise" })])
  secrets  = concat(local.gateway_secrets, local.worker_secrets)
  settings = merge(var.environment, local.gateway_settings, local.worker_settings)

  service_files = var.store != null ? {} : {
    "/etc/porpoise/${local.role}.env" = {
      mode    = "0600"
      content = join("", [for name, value in local.settings : "${name}=\"${replace(value, "/[\"\\\\$`]/", "\\$0")}\"\n"])
    }
    "/usr/local/lib/porpoise/fetch-secrets" = {
      mode = "0755"
      content = templatefile("${path.module}/files/fetch-secrets.sh.tftpl", {
        secrets = [for secret in local.secrets : merge(secret, { command = local.quoted[jsonencode(secret.command)], suffix = local.quoted[jsonencode([secret.suffix])] })]
      })
    }
    "/etc/systemd/system/porpoise-${local.role}.service.d/secrets.conf" = {
      mode    = "0644"
      content = file("${path.module}/files/secrets.conf")
    }
  }

  configuration = merge(local.cluster_files, local.store_files, local.gateway_files, local.worker_files, local.service_files, var.files)
  units = concat(
    [for path in keys(merge(local.store_files, var.files)) : basename(path) if can(regex("^/etc/systemd/system/[^/]+\\.service$", path))],
    try(var.gateway.backup, null) == null ? [] : ["porpoise-backup.timer"],
  )

  files = merge(local.configuration, {
    "/usr/local/lib/porpoise/set-up" = {
      mode = "0755"
      content = templatefile("${path.module}/files/set-up.sh.tftpl", {
        role         = local.role
        device       = local.quoted[jsonencode([local.device])]
        apt_packages = local.quoted[jsonencode(local.apt_packages)]
        packages     = [for package in local.packages : merge(package, { command = local.quoted[jsonencode(package.command)] })]
        prepare      = var.prepare
        units        = local.quoted[jsonencode(local.units)]
      })
    }
  })
  apt_packages = concat(["curl", "openssl", "nftables", "e2fsprogs"], var.apt_packages)

  # Terraform has no functions of a module's own, so this table stands for one that quotes words for a shell.
  quoted = {
    for words in distinct(concat(
      [[local.device], local.apt_packages, local.units], local.packages[*].command, local.secrets[*].command,
      [for secret in local.secrets : [secret.suffix]],
    )) : jsonencode(words) => join(" ", [for word in words : "'${replace(word, "'", "'\\''")}'"])
  }
}
