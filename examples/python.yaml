# porpoise run examples/python.yaml -p 'readings=[3, 4, 5, 4, 3, 4, 90]'
name: python
description: Python tasks that read params and upstream outputs as JSON. Needs python3.
params:
  readings: [12, 15, 11, 14, 13, 48, 12]

tasks:
  median:
    python: |
      import json, os, statistics

      with open(os.environ["PORPOISE_INPUT"]) as file:
          readings = json.load(file)["params"]["readings"]
      with open(os.environ["PORPOISE_OUTPUT"], "a") as outputs:
          print(f"value={statistics.median(readings)}", file=outputs)

  outliers:
    needs: [median]
    python: |
      import json, os

      with open(os.environ["PORPOISE_INPUT"]) as file:
          given = json.load(file)
      median = float(given["tasks"]["median"]["outputs"]["value"])
      found = [reading for reading in given["params"]["readings"] if reading > 2 * median]
      print("more than twice the median:", found)
      with open(os.environ["PORPOISE_OUTPUT"], "a") as outputs:
          print(f"count={len(found)}", file=outputs)
