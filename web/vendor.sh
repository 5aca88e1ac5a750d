#!/usr/bin/env bash
# Copies the libraries that the pages load, and their licences, out of node_modules. They are committed, so that
# building Porpoise needs no Node. With --check, it only fails if a copy differs.
set -euo pipefail
cd "$(dirname "$0")"
action=(cp)
[ "${1:-}" != --check ] || action=(cmp)
while read -r from to; do
  "${action[@]}" "node_modules/$from" "vendor/$to"
done << 'FILES'
@dagrejs/dagre/dist/dagre.esm.js dagre.js
@dagrejs/dagre/LICENSE dagre.LICENSE
htm/dist/htm.mjs htm.js
htm/LICENSE htm.LICENSE
preact/dist/preact.mjs preact.js
preact/hooks/dist/hooks.mjs preact-hooks.js
preact/LICENSE preact.LICENSE
FILES
