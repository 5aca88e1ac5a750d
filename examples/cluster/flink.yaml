# porpoise run examples/cluster/flink.yaml -p master=HOST:PORT
# It needs Flink in FLINK_HOME, PyFlink for `python`, and a session cluster, such as bin/start-cluster.sh starts.
name: flink
description: Submits a Python job to Flink, and waits for the job itself to end
params:
  master: 127.0.0.1:8081
files: [copy_numbers.py]

tasks:
  copy:
    flink:
      app: copy_numbers.py
      master: ${{ params.master }}
      parallelism: 1
    timeout: 10m
