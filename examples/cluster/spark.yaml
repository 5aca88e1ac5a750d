# porpoise run examples/cluster/spark.yaml
# It needs spark-submit in SPARK_HOME/bin or on the PATH.
name: spark
description: Submits a Python job to Spark
params:
  master: local[1]
files: [squares.py]

tasks:
  squares:
    spark:
      app: squares.py
      args: [100]
      master: ${{ params.master }}
      conf: { spark.ui.enabled: false }
    timeout: 10m
