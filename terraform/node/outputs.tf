output "cloud_config" {
  description = "User data for cloud-init. It holds no secret."
  value = "#cloud-config\n${yamlencode({
    write_files = [for path, file in local.files : { path = path, permissions = file.mode, content = file.content }]
    runcmd      = [["/usr/local/lib/porpoise/set-up"]]
  })}"
}

output "script" {
  description = "The same for a machine without cloud-init: run it once, as root."
  value = join("\n", concat(
    ["#!/bin/sh", "set -e"],
    [for path, file in local.files : "echo ${base64encode(file.content)} | base64 -d | install -D -m ${file.mode} /dev/stdin '${path}'"],
    ["exec /usr/local/lib/porpoise/set-up\n"],
  ))
}

output "files" {
  description = "The files that both write, by path."
  value       = local.files
}
