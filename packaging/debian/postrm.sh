#!/bin/sh
# Not even a purge deletes /var/lib/porpoise, or the users that own data.
set -e
# The other package may have taken this one's place, and its units.
if [ "$1" = purge ] && [ ! -e /usr/bin/porpoise ]; then
  for role in server gateway worker; do
    rm -f "/etc/systemd/system/multi-user.target.wants/porpoise-$role.service"
    rm -f "/etc/systemd/system/porpoise-$role.service.d/10-upgraded.conf"
    rmdir "/etc/systemd/system/porpoise-$role.service.d" 2> /dev/null || true
  done
  rm -rf /var/cache/porpoise-server /var/cache/porpoise-worker
fi
if [ -d /run/systemd/system ]; then
  systemctl daemon-reload || true
fi
