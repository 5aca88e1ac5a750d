#!/bin/sh
set -e
if [ "$1" = remove ] && [ -d /run/systemd/system ]; then
  deb-systemd-invoke stop porpoise-worker.service porpoise-server.service porpoise-gateway.service || true
fi
