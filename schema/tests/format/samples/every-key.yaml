# Every key of a workflow and of a task, each with a value that is not its default.
name: every key
description: Größe
priority: high
group: etl
timezone: Europe/Berlin
params:
  plain: 1.5
  none:
  day: ${{ run.time | date }}
  text: {type: string, default: a, enum: [a, b], description: One of two}
  count: {type: integer, default: 1}
  flag: true
  list: [1, a]
  object: {type: object, default: {z: 1, a: [null]}}
files: [lib, run.sh]
schedule: {cron: "0 0 2 ? * MON-FRI 2030-2040", dialect: quartz, missed: all, enabled: false, start: 2030-01-31, end: "2035-01-31T08:00"}
webhook: {verify: github, secret: hook, if: event.type == 'push', params: {text: "${{ event.body.ref }}"}}
concurrency: {limit: 2, key: "${{ params.text }}", when_full: replace}
on_failure: stop
deadline: "06:00"
timeout: 1h30m
defaults: {env: {FROM_DEFAULTS: x}}
tasks:
  first: {shell: "true", artifacts: [out/*.csv], priority: highest}
  all:
    python: print("${{ tasks.first.outputs.n }}")
    description: Has every setting
    needs: [first]
    when: finished
    if: tasks.first.state == 'succeeded'
    for_each: {items: tasks.first.outputs.list | fromjson, limit: 3}
    enabled: false
    allow_failure: true
    priority: low
    group: default
    pool: db
    env: {TOKEN: "${{ secrets.token }}"}
    workdir: /srv/${{ item }}
    artifacts: [report.txt]
    inputs: [first]
    interpreter: [python3, -u]
    retry: {times: 3, delay: 1500ms, backoff: 2.5, max_delay: 1m}
    timeout: 10s
    delay: 2s
    on_lost: fail
  listed: {noop: {}, needs: [all, first], when: always, for_each: [1, "${{ params.count }}"], retry: 1, priority: lowest}
  failed: {noop: {}, needs: [all], when: failure}
handlers:
  failure: {shell: "true"}
  success: {noop: {}}
  late: {workflow: {name: alert}}
