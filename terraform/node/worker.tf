locals {
  worker_settings = var.worker == null ? {} : {
    PORPOISE_URL         = join(",", var.worker.urls)
    PORPOISE_GROUP       = join(",", var.worker.groups)
    PORPOISE_EXCLUSIVE   = "true"
    PORPOISE_SLOTS       = tostring(var.worker.slots)
    PORPOISE_DRAIN_GRACE = "${var.worker.drain_seconds}s"
  }

  worker_secrets = var.worker == null ? [] : [{ variable = "PORPOISE_TOKEN", command = var.worker.token, suffix = "" }]

  worker_files = var.worker == null ? {} : {
    "/etc/porpoise/closed.nft" = {
      mode    = "0644"
      content = templatefile("${path.module}/files/closed.nft.tftpl", var.worker)
    }
    # If the rules cannot be loaded, the worker does not start.
    "/etc/systemd/system/porpoise-worker.service.d/worker.conf" = {
      mode    = "0644"
      content = "[Service]\nExecStartPre=/usr/sbin/nft --file /etc/porpoise/closed.nft\nTimeoutStopSec=${var.worker.drain_seconds + 30}\n"
    }
  }
}
