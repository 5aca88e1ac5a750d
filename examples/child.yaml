# porpoise run examples/child.yaml --with examples/params.yaml
name: child
description: Starts a run of another workflow, and waits for it

tasks:
  greet:
    workflow:
      name: params
      params: { who: the parent, times: 2 }
  report:
    needs: [greet]
    shell: echo "run ${{ tasks.greet.outputs.run_id }} is done"
