locals {
  project_users = try(var.worker.project_users, {})
  own_users     = distinct(values(local.project_users))

  worker_settings = var.worker == null ? {} : merge({
    PORPOISE_URL         = join(",", var.worker.urls)
    PORPOISE_GROUP       = join(",", var.worker.groups)
    PORPOISE_EXCLUSIVE   = "true"
    PORPOISE_SLOTS       = tostring(var.worker.slots)
    PORPOISE_DRAIN_GRACE = "${var.worker.drain_seconds}s"
    }, length(local.project_users) == 0 ? {} : {
    PORPOISE_PROJECT_USER = join(",", [for project, user in local.project_users : "${project}=${user}"])
  })

  worker_secrets = var.worker == null ? [] : [{ variable = "PORPOISE_TOKEN", command = var.worker.token, suffix = "" }]

  worker_files = var.worker == null ? {} : {
    "/etc/porpoise/closed.nft" = {
      mode    = "0644"
      content = templatefile("${path.module}/files/closed.nft.tftpl", var.worker)
    }
    "/etc/sysusers.d/porpoise-projects.conf" = {
      mode    = "0644"
      content = join("", [for user in local.own_users : "u ${user} - \"Porpoise tasks\" /var/lib/porpoise-projects/${user}\n"])
    }
    "/etc/tmpfiles.d/porpoise-projects.conf" = {
      mode    = "0644"
      content = join("", [for user in local.own_users : "d /var/lib/porpoise-projects/${user} 0700 ${user}\n"])
    }
    # Root loads the rules. If they cannot be loaded, the worker does not start.
    "/etc/systemd/system/porpoise-worker.service.d/worker.conf" = {
      mode    = "0644"
      content = "[Service]\nExecStartPre=+/usr/sbin/nft --file /etc/porpoise/closed.nft\nTimeoutStopSec=${var.worker.drain_seconds + 30}\n"
    }
  }
}
