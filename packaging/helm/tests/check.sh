#!/usr/bin/env bash
# Lints the chart, renders it, and starts what it renders with the build $1, on loopback. Needs promtool and openssl.
#
# PORPOISE_TEST_REQUIRE_FDB=1 starts gateways on FoundationDB too, which needs the fdb feature, and fdbserver and fdbcli on PATH.
set -euo pipefail
PORPOISE_TEST_BINARY=$(realpath "$1")
export PORPOISE_TEST_BINARY
cd "$(dirname "$0")/../../.."
. packaging/helm/tests/tools.sh

helm lint --quiet --strict packaging/helm/porpoise --set image.repository=porpoise,secretName=porpoise
WORKER_TOKEN=any docker-compose --file packaging/compose/compose.yaml config --quiet
python3 -m unittest rendering started
