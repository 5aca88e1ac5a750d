#!/usr/bin/env bash
# Builds the image from the build $1, and runs it under runc: alone, as the Compose file's services, and as the chart's pods.
# Needs root, buildah, runc, mmdebstrap and iproute2. No registry is asked: the base is made from Debian's packages.
#
# With FDB_CLIENTS, as for build.sh, $1 must have the fdb feature, and fdbserver and fdbcli must be on PATH.
set -euo pipefail
PORPOISE_TEST_BINARY=$(realpath "$1")
[ -z "${FDB_CLIENTS:-}" ] || FDB_CLIENTS=$(realpath "$FDB_CLIENTS")
cd "$(dirname "$0")/../../.."
. packaging/helm/tests/tools.sh
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT
export PORPOISE_TEST_BINARY CONTAINERS_STORAGE_CONF=$scratch/storage.conf PYTHONPATH=$PYTHONPATH:$PWD/packaging/image/tests
printf '[storage]\ndriver = "vfs"\ngraphroot = "%s"\nrunroot = "%s"\n' "$scratch/images" "$scratch/run" > "$CONTAINERS_STORAGE_CONF"

# This machine's release has the C library that the binary was built for.
mmdebstrap --quiet --variant=minbase "$(sed -n 's/^VERSION_CODENAME=//p' /etc/os-release)" "$scratch/base.tar"
base=$(buildah from scratch)
buildah add --quiet "$base" "$scratch/base.tar" /
buildah commit --quiet --rm "$base" base
BINARY=$PORPOISE_TEST_BINARY BUILDER=buildah BASE=localhost/base PACKAGES=jq packaging/image/build.sh porpoise --pull-never > /dev/null

# In a network of their own, the containers can listen on all addresses.
unshare --net sh -c 'ip link set lo up && python3 -m unittest contained'
