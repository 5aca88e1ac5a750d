locals {
  oidc = try(var.gateway.oidc, null)

  oidc_settings = local.oidc == null ? {} : {
    PORPOISE_OIDC_ISSUER       = local.oidc.issuer
    PORPOISE_OIDC_CLIENT_ID    = local.oidc.client_id
    PORPOISE_OIDC_SCOPES       = try(join(",", local.oidc.scopes), null)
    PORPOISE_OIDC_NAME_CLAIM   = local.oidc.name_claim
    PORPOISE_OIDC_GROUPS_CLAIM = local.oidc.groups_claim
    PORPOISE_OIDC_SIGN_IN_FOR  = local.oidc.sign_in_for
  }

  gateway_settings = var.gateway == null ? {} : merge(
    {
      PORPOISE_FDB        = "/etc/foundationdb/fdb.cluster"
      PORPOISE_LISTEN     = var.gateway.listen
      PORPOISE_PUBLIC_URL = var.gateway.public_url
      PORPOISE_TLS_CERT   = "/etc/porpoise/chain.pem"
      PORPOISE_TLS_KEY    = "/etc/porpoise/key.pem"
    },
    var.gateway.hooks_listen == null ? {} : { PORPOISE_HOOKS_LISTEN = var.gateway.hooks_listen },
    { for name, value in local.oidc_settings : name => value if value != null },
  )

  gateway_secrets = var.gateway == null ? [] : concat(
    [
      { variable = "PORPOISE_TOKEN", command = var.gateway.admin_token, suffix = "" },
      { variable = "PORPOISE_SECRET_KEY", command = var.gateway.secret_key, suffix = "" },
    ],
    [for token in var.gateway.worker_tokens : { variable = "PORPOISE_WORKER_TOKEN", command = token.command, suffix = ":${join(",", token.groups)}" }],
    try(local.oidc.client_secret, null) == null ? [] : [{ variable = "PORPOISE_OIDC_CLIENT_SECRET", command = local.oidc.client_secret, suffix = "" }],
  )

  gateway_files = var.gateway == null ? {} : merge(
    {
      "/usr/local/lib/porpoise/make-certificate" = {
        mode    = "0755"
        content = file("${path.module}/files/make-certificate.sh")
      }
    },
    var.gateway.backup == null ? {} : {
      "/usr/local/lib/porpoise/back-up" = {
        mode    = "0755"
        content = templatefile("${path.module}/files/back-up.sh.tftpl", var.gateway.backup)
      }
      "/etc/systemd/system/porpoise-backup.service" = {
        mode    = "0644"
        content = file("${path.module}/files/porpoise-backup.service")
      }
      "/etc/systemd/system/porpoise-backup.timer" = {
        mode    = "0644"
        content = file("${path.module}/files/porpoise-backup.timer")
      }
    },
  )
}
