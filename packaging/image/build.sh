#!/usr/bin/env bash
# Builds the image, with the name $1 or else `porpoise`. Further arguments go to the builder.
#
#   BINARY        a build for Linux to take in place of a new one
#   BUILDER       docker, podman or buildah; by default the first that is installed
#   BASE          the image to start from
#   PACKAGES      more of the base's packages, for tasks
#   FDB_CLIENTS   the file of the package foundationdb-clients, for gateways on FoundationDB
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../..")
umask 022

builder=${BUILDER:-$(command -v docker || command -v podman || command -v buildah)} ||
  { echo "$0 needs docker, podman or buildah" >&2 && exit 2; }
if [ -z "${BINARY:-}" ]; then
  BINARY=$(cd "$repository" && cargo build --release --locked --package porpoise --features "${FDB_CLIENTS:+fdb}" &&
    realpath "${CARGO_TARGET_DIR:-target}/release/porpoise")
fi

context=$(mktemp --directory)
trap 'rm -rf "$context"' EXIT
install -D --strip "$BINARY" "$context/usr/bin/porpoise"
install -D -m 644 "$repository/LICENSE" "$context/usr/share/porpoise/LICENSE"
cp -r "$repository/examples" "$context/usr/share/porpoise"
chmod -R a+rX "$context/usr"
mkdir "$context/debs"
[ -z "${FDB_CLIENTS:-}" ] || install -m 644 "$FDB_CLIENTS" "$context/debs/foundationdb-clients.deb"

"$builder" build --file "$repository/packaging/image/Containerfile" --tag "${1:-porpoise}" \
  ${BASE:+--build-arg "BASE=$BASE"} --build-arg "PACKAGES=${PACKAGES:-}" "${@:2}" "$context"
