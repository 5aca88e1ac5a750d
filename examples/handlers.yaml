# One run at a time for each region, a shared pool, and handlers that tell of trouble.
#
#   porpoise run examples/handlers.yaml -p broken=true
name: regional-load
params: { region: eu, broken: false }
concurrency: { key: "${{ params.region }}" }
deadline: 30m
tasks:
  load:
    pool: warehouse # on a server: porpoise pool set warehouse 4
    shell: test "$broken" = false && echo "loaded $region"
handlers:
  late:
    shell: echo "$region is late"
  failure:
    env: { WHY: "${{ run.reason }}" }
    shell: 'echo "$region needs a look: $WHY"'
