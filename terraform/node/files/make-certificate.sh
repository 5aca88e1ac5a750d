#!/bin/bash
# Makes a certificate for the hop from the load balancer, unless the machine has been given one.
set -euo pipefail
[ ! -e /etc/porpoise/chain.pem ] || exit 0
openssl req -x509 -newkey ec -pkeyopt ec_paramgen_curve:P-256 -noenc -days 3650 -subj /CN=porpoise-gateway \
  -addext basicConstraints=critical,CA:FALSE -addext subjectAltName=IP:127.0.0.1 \
  -keyout /etc/porpoise/key.pem -out /etc/porpoise/chain.pem
chown porpoise: /etc/porpoise/key.pem
