#!/usr/bin/env bash
# Builds the Python wheel, which carries the binary, into target/dist. Needs Rust and Python with `venv`.
#
# Arguments go to `maturin build`, and are `--release` by default. DIST names another folder for the result.
set -euo pipefail
cd "$(dirname "$0")/.."

dist=$(realpath --canonicalize-missing "${DIST:-target/dist}")
if ! command -v maturin > /dev/null; then
  [ -x target/maturin/bin/maturin ] || { python3 -m venv target/maturin && target/maturin/bin/pip install --quiet 'maturin>=1.9,<2'; }
  PATH=$PATH:$PWD/target/maturin/bin
fi
[ $# -gt 0 ] || set -- --release
cd sdk/python
maturin build --out "$dist" "$@"
