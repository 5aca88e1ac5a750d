# Calls two functions of etl.py. The second takes the first one's result.
name: totals
params: { day: "2026-01-01" }
files: [etl.py]
tasks:
  extract:
    function: { call: "etl:extract", args: { day: "${{ params.day }}" } }
  total:
    needs: [extract]
    function: { call: "etl:total", args: { rows: "${{ tasks.extract.outputs.result }}" } }
