# Every task type, with all of its keys and with as few as it takes.
name: every type
tasks:
  shell: {shell: echo a, artifacts: [a.txt]}
  python: {python: print(1)}
  noop: {noop: {}}
  http: {http: {url: "http://a.test"}}
  http json:
    needs: [shell]
    inputs: [shell]
    env: {A: b}
    http:
      method: PUT
      url: http://a.test/${{ tasks.shell.outputs.id }}
      query: {v: 1.10, id: [1, 2]}
      headers: {x-api-key: "${{ secrets.key }}"}
      json: {z: 1, a: [true]}
      expect: {status: [200, 4xx], contains: "yes", lacks: "no"}
  http form: {http: {url: "http://a.test", form: {a: 1}, expect: any, into: out/a.bin}}
  http text: {http: {url: "http://a.test", body: hello}}
  sql: {sql: {connection: db, query: select 1}}
  sql in full:
    sql: {connection: db, query: ["select :a; select 2", select 3], transaction: false, result: 2, bind: {a: [1]}, max_rows: 5, into: rows.csv}
  procedure: {procedure: {connection: db, call: close_day}}
  procedure in full: {procedure: {connection: db, call: "f(:a, :b)", bind: {a: 1}, outputs: [total]}}
  spark sql: {spark: {sql: select 1}}
  spark:
    spark:
      app: a.jar
      class: Main
      args: [a]
      conf: {k: v}
      options: [--verbose]
      packages: p
      files: f
      py_files: py
      jars: j
      executor_memory: 2g
      executor_cores: 2
      num_executors: 3
      driver_memory: 1g
      driver_cores: 1
      queue: q
      name: n
      deploy_mode: cluster
      master: yarn
  flink sql: {flink: {sql: select 1}}
  flink:
    flink:
      app: a.jar
      class: Main
      args: [a]
      conf: {k: v}
      options: [-d]
      taskmanager_memory: 2g
      jobmanager_memory: 1g
      slots: 2
      parallelism: 4
      queue: q
      name: n
      master: a.test:8081
      deploy_mode: remote
  mr:
    mr: {app: a.jar, class: Main, args: [a], conf: {k: v}, options: [-x], archives: z, libjars: l, files: f, queue: q, name: n}
  workflow: {workflow: {name: child}}
  workflow in full: {needs: [shell], workflow: {name: child, params: {p: "${{ tasks.shell.outputs.id }}"}}}
  approval: {approval: {}}
  approval in full: {needs: [shell], approval: {message: "Ship ${{ tasks.shell.outputs.id }}?"}}
  dependent: {dependent: {workflow: load}}
  dependent in full:
    dependent:
      all:
        - {workflow: load, task: copy, window: last_month, if_failed: fail}
        - any:
            - {workflow: a, window: {each: hour, from: -2, to: 3, counted_from: day}}
            - {workflow: b, window: {each: week}}
