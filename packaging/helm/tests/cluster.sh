#!/usr/bin/env bash
# Installs and upgrades the chart against a real Kubernetes control plane, on loopback. No pod runs.
#
# CRDS names a folder with the definitions of KEDA's ScaledObject and the Prometheus operator's ServiceMonitor, to check those too.
set -euo pipefail
[ -z "${CRDS:-}" ] || CRDS=$(realpath "$CRDS")
cd "$(dirname "$0")/../../.."
. packaging/helm/tests/tools.sh
[ -x target/kubernetes/bin/kube-apiserver ] ||
  micromamba create --yes --quiet --prefix "$PWD/target/kubernetes" --channel conda-forge kubernetes-server=1.34.3 \
    kubernetes-client=1.34.3 etcd=3.4.16
PATH=$PWD/target/kubernetes/bin:$PATH python3 -m unittest installed
