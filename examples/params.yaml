# porpoise run examples/params.yaml -p who="Ops team" -p times=2 --time 2026-03-01
name: params
description: Typed params, and one computed from the run's logical time
timezone: Europe/Berlin
params:
  who: world
  times: 1
  tone: { default: plain, enum: [plain, loud], description: How to say it }
  day: ${{ run.time | shift(days=-1) | date("%Y-%m-%d") }}

tasks:
  greet:
    # Params are environment variables, so no value is ever read as code.
    shell: |
      line="Hello, $who. Here is the report for $day."
      if [ "$tone" = loud ]; then line=$(printf %s "$line" | tr '[:lower:]' '[:upper:]'); fi
      for _ in $(seq "$times"); do printf '%s\n' "$line"; done
      echo "day=$day" >> "$PORPOISE_OUTPUT"
