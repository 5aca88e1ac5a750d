#!/usr/bin/env bash
# Applies an example to moto on loopback, checks what it made, and destroys it.
#
#   terraform/tests/moto.sh [terraform|tofu] [production|small]
set -euo pipefail
cd "$(dirname "$0")/../.."
. terraform/tests/tools.sh

if [ ! -e target/moto/bin/moto_server ]; then
  python3 -m venv target/moto
  target/moto/bin/pip install --quiet 'moto[ec2,autoscaling,elbv2,iam,s3]==5.2.7' flask flask-cors
fi
exec target/moto/bin/python terraform/tests/applied.py "${1:-terraform}" "${2:-production}"
