# porpoise run examples/for-each.yaml
name: for-each
description: Runs one task for each item, two at a time, and gathers their outputs
params:
  words: [harbour, fin, estuary]

tasks:
  measure:
    for_each: { items: params.words, limit: 2 }
    env: { WORD: "${{ item }}" }
    shell: echo "letters=${#WORD}" >> "$PORPOISE_OUTPUT"
  total:
    needs: [measure]
    shell: echo "${{ tasks.measure.results | map(attribute="letters") | map("int") | sum }} letters"
