# Waits until the workflow of schedule.yaml has succeeded for each of the three days before this run's.
#
#   porpoise apply examples/schedule.yaml examples/dependent.yaml
#   porpoise start three-day-summary --time 2026-03-04    # `porpoise why RUN` names the missing days
#   porpoise backfill nightly --from 2026-03-01 --to 2026-03-03
name: three-day-summary
timezone: Europe/Berlin
tasks:
  ready:
    dependent: { workflow: nightly, window: { each: day, from: -3, to: -1 } }
    timeout: 6h
  summarise:
    needs: [ready]
    shell: echo "all three days are in"
