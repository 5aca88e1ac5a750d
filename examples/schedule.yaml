# porpoise schedule preview examples/schedule.yaml
# porpoise apply examples/schedule.yaml
name: nightly
description: Runs at half past two every night, for the day before
timezone: Europe/Berlin
schedule: { cron: "30 2 * * *", missed: all }
params:
  day: ${{ run.time | shift(days=-1) | date }}

tasks:
  report:
    shell: echo "the report for $day"
