#!/usr/bin/env bash
# Installs a wheel in a new environment outside the checkout, and runs a workflow with it there.
#
#   sdk/python/tests/wheel.sh WHEEL     checks that one
#   sdk/python/tests/wheel.sh           packs the binary that `cargo test --workspace` has built, and checks that
set -euo pipefail
repository=$(realpath "$(dirname "$0")/../../..")
scratch=$(mktemp --directory)
trap 'rm -rf "$scratch"' EXIT

if [ $# -eq 0 ]; then
  # maturin would build the one package, with other features and so from the start. It is told of the tests' build instead.
  cat > "$scratch/cargo" << 'END'
#!/bin/sh
[ "$1" = rustc ] || exec cargo "$@"
cargo test --workspace --test e2e --no-run --message-format json | grep '"kind":\["bin"\].*"name":"porpoise"'
END
  chmod +x "$scratch/cargo"
  CARGO=$scratch/cargo DIST=$scratch "$repository/packaging/wheel.sh" --profile dev --compression-method stored
  set -- "$scratch"/*.whl
fi

python3 -m venv "$scratch/env"
"$scratch/env/bin/pip" install --quiet --no-index "$1"
cp "$repository/examples/dataframes.py" "$scratch"
cd "$scratch"
diff --recursive --exclude __pycache__ "$repository/sdk/python/porpoise" env/lib/*/site-packages/porpoise
env/bin/python -c 'import dataframes, porpoise; porpoise.Client'
TMPDIR=$scratch env/bin/porpoise run dataframes.py -p orders=4 | grep -F 'result={"africa":100,"americas":137,"asia":174,"europe":211}'
