# porpoise run examples/artifacts.yaml
name: artifacts
description: Passes files from one task to another, whichever workers run them

tasks:
  write:
    shell: mkdir parts; seq 1 40 > parts/low.txt; seq 41 100 > parts/high.txt
    artifacts: [parts/]
  read:
    needs: [write]
    inputs: [write]
    shell: echo "$(cat parts/*.txt | wc -l) lines"
