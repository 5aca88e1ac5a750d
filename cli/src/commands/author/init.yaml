description: A first workflow

# Each is an environment variable in scripts. Set one with `-p who=you`.
params:
  who: world

# Once the workflow is applied to a server, this would start it every morning.
# schedule: { cron: "0 7 * * *" }

tasks:
  greet:
    shell: |
      echo "Hello, $who"
      echo "letters=${#who}" >> "$PORPOISE_OUTPUT"
    retry: { times: 2, delay: 5s }
    timeout: 1m

  count:
    needs: [greet]
    shell: echo "That name has ${{ tasks.greet.outputs.letters }} letters"
