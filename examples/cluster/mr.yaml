# porpoise run examples/cluster/mr.yaml
# It needs hadoop in HADOOP_HOME/bin or on the PATH, in local mode, and a JDK's `jar`.
name: mr
description: Counts lines with a MapReduce job that Hadoop itself ships

tasks:
  prepare:
    shell: |
      mkdir in; seq 1 25 > in/lines.txt
      jar cfe count.jar org.apache.hadoop.mapreduce.lib.aggregate.ValueAggregatorJob in/lines.txt
    artifacts: [in/, count.jar]
  count:
    needs: [prepare]
    inputs: [prepare]
    mr:
      app: count.jar
      conf:
        mapreduce.aggregate.descriptor.num: 1
        mapreduce.aggregate.descriptor.0: UserDefined,org.apache.hadoop.mapreduce.lib.aggregate.ValueAggregatorBaseDescriptor
      args: [in, out, 1, textinputformat]
    artifacts: [out/part-r-00000]
  report:
    needs: [count]
    inputs: [count]
    shell: cat out/part-r-00000
