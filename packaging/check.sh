#!/usr/bin/env bash
# Packages the build $1, and checks what the package holds without installing it.
set -euo pipefail
binary=$(realpath "$1")
cd "$(dirname "$0")/.."
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

BINARY=$binary DIST=$scratch DPKG_DEB_COMPRESSOR_LEVEL=0 packaging/build.sh porpoise
cd "$scratch"
dpkg-deb --extract ./*.deb root
tar --extract --file ./*.tar.gz
diff --recursive root porpoise-*/

root/usr/bin/porpoise run root/usr/share/doc/porpoise/examples/sales/sales.yaml > /dev/null
# The units need the system's targets beside them. A misspelt key is only a warning, so any output fails.
cp -rn /lib/systemd/system root/lib/systemd
install -D root/usr/share/porpoise/upgraded.conf -m 644 -t root/etc/systemd/system/porpoise-worker.service.d
said=$(MANPATH=$scratch/root/usr/share/man systemd-analyze verify --root=root porpoise-{server,gateway,worker}.service 2>&1)
[ -z "$said" ] || { echo "$said" >&2 && exit 1; }
