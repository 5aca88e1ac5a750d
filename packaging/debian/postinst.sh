#!/bin/sh
set -e
[ "$1" = configure ] || exit 0

# The packages whose services ran as root had no such user. systemd gives the data to the new one as it starts.
if ! getent passwd porpoise-worker > /dev/null && getent passwd porpoise-task > /dev/null; then
  for role in server worker; do
    install -D -m 644 /usr/share/porpoise/upgraded.conf "/etc/systemd/system/porpoise-$role.service.d/10-upgraded.conf"
  done
fi

systemd-sysusers porpoise.conf
systemd-tmpfiles --create porpoise.conf

# A machine that has no data and no chosen role becomes a server. Masking the unit prevents that.
if [ "$DPKG_MAINTSCRIPT_PACKAGE" = porpoise ] && [ -z "$2" ] && [ ! -e /var/lib/porpoise ] &&
  ! systemctl is-enabled --quiet porpoise-gateway.service porpoise-worker.service &&
  [ "$(systemctl is-enabled porpoise-server.service)" = disabled ]; then
  systemctl enable porpoise-server.service
fi

[ -d /run/systemd/system ] || exit 0
systemctl daemon-reload
# This passes over units that are neither enabled nor running.
deb-systemd-invoke restart porpoise-server.service porpoise-gateway.service porpoise-worker.service || true
