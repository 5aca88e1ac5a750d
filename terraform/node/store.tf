locals {
  device = try(coalesce(var.store.device), "")

  # The server's package needs the clients', which also makes FoundationDB's user.
  foundationdb_packages = [
    for kind in { store = ["clients", "server"], gateway = ["clients"], worker = [] }[local.role] : {
      name              = kind
      sha256            = var.foundationdb["${kind}_sha256"]
      command = [
        "curl", "--fail", "--silent", "--show-error", "--location",
        "${var.foundationdb.releases}/${var.foundationdb.version}/foundationdb-${kind}_${var.foundationdb.version}-1_amd64.deb",
      ]
    }
  ]

  # With this file in place, the server's package does not create a database of its own.
  cluster_files = var.worker != null ? {} : {
    "/etc/foundationdb/fdb.cluster" = {
      mode    = "0664"
      content = "porpoise:${var.foundationdb.cluster_id}@${join(",", formatlist("%s:%d", var.foundationdb.coordinators, var.foundationdb.port))}\n"
    }
  }

  store_files = var.store == null ? {} : merge(
    {
      "/etc/foundationdb/foundationdb.conf" = {
        mode    = "0644"
        content = templatefile("${path.module}/files/foundationdb.conf.tftpl", merge(var.store, { port = var.foundationdb.port }))
      }
      "/etc/systemd/system/foundationdb.service.d/volume.conf" = {
        mode    = "0644"
        content = "[Unit]\nRequiresMountsFor=/var/lib/foundationdb\nWants=network-online.target\nAfter=network-online.target\n"
      }
    },
    !var.store.creates ? {} : {
      "/usr/local/lib/porpoise/create-database" = {
        mode    = "0755"
        content = file("${path.module}/files/create-database.sh")
      }
      "/etc/systemd/system/porpoise-create-database.service" = {
        mode    = "0644"
        content = templatefile("${path.module}/files/create-database.service.tftpl", var.store)
      }
    },
  )
}
