#!/usr/bin/env bash
# Copies or bundles the libraries that the pages load, with their licences, out of node_modules. They are committed, so that
# building Porpoise needs no Node. With --check, it only fails if one differs.
set -euo pipefail
cd "$(dirname "$0")/node_modules"
made=$(mktemp -d)
trap 'rm -r "$made"' EXIT

while read -r from to; do
  cp "$from" "$made/$to"
done << 'FILES'
@dagrejs/dagre/dist/dagre.esm.js dagre.js
@dagrejs/dagre/LICENSE dagre.LICENSE
anser/LICENSE anser.LICENSE
diff/LICENSE diff.LICENSE
htm/dist/htm.mjs htm.js
htm/LICENSE htm.LICENSE
preact/dist/preact.mjs preact.js
preact/hooks/dist/hooks.mjs preact-hooks.js
preact/LICENSE preact.LICENSE
uplot/dist/uPlot.min.css uplot.css
uplot/LICENSE uplot.LICENSE
FILES

bundle() {
  .bin/esbuild --bundle --minify --format=esm --log-level=warning --outfile="$made/$1.js" <<< "$2"
}
bundle anser 'export { default } from "anser";'
bundle diff 'export { structuredPatch } from "diff";'
bundle uplot 'export { default } from "uplot";'
bundle codemirror "$(printf 'export * from "%s";' @codemirror/{autocomplete,commands,lang-yaml,language,lint,search,state,view} @lezer/highlight)"
awk 'FNR == 1 { print "==> " FILENAME } 1' {@codemirror/*,@lezer/*,@marijn/*,crelt,style-mod,w3c-keyname}/LICENSE > "$made/codemirror.LICENSE"

if [ "${1:-}" = --check ]; then diff --recursive --brief "$made" ../vendor; else cp "$made"/* ../vendor; fi
