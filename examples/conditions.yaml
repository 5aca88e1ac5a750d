# porpoise run examples/conditions.yaml                  takes the incremental branch
# porpoise run examples/conditions.yaml -p rows=5000     takes the full one
# porpoise run examples/conditions.yaml -p broken=true   fails, alerts, and still cleans up
name: conditions
description: Branches, a tolerated failure, and tasks that run on failure or always
params:
  rows: 120
  broken: false

tasks:
  count:
    shell: echo "rows=$rows" >> "$PORPOISE_OUTPUT"

  full:
    needs: [count]
    if: tasks.count.outputs.rows | int >= 1000
    shell: echo "reloading everything"

  incremental:
    needs: [count]
    if: tasks.count.outputs.rows | int < 1000
    shell: echo "loading $rows new rows"

  warm_cache:
    description: Always fails here, which does not fail the run.
    needs: [count]
    allow_failure: true
    shell: echo "there is no cache to warm"; exit 1

  publish:
    description: Runs once, after whichever branch was taken.
    needs: [full, incremental]
    shell: |
      if [ "$broken" = true ]; then echo "the target refused the data"; exit 3; fi
      echo "published"

  alert:
    needs: [publish]
    when: failure
    shell: echo "publishing failed in run $PORPOISE_RUN_ID"

  clean_up:
    needs: [publish]
    when: always
    shell: echo "cleaned up"
