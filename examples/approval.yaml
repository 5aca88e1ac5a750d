# porpoise run examples/approval.yaml
# It prints the command that approves it, for another terminal.
name: approval
description: Waits for a sign-off, for a day at most

tasks:
  sign_off:
    approval: { message: "Publish the figures of ${{ run.time | date }}?" }
    timeout: 1d
  publish:
    needs: [sign_off]
    env: { BY: "${{ tasks.sign_off.outputs.by }}" }
    shell: echo "published for $BY"
