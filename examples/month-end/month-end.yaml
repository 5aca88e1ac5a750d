# porpoise calendar set office examples/month-end/holidays.csv; porpoise apply examples/month-end
name: month-end
description: Closes the month on its last business day, once two people agree
timezone: Europe/Berlin
schedule: { cron: "0 18 * * *", calendar: office, business_day: -1 }
params:
  month: ${{ run.time | date("%Y-%m") }}
  payday: ${{ run.time | shift(business_days=2, calendar="office") | date }}
outputs:
  approvers: ${{ tasks.sign_off.outputs.approvers }}

tasks:
  trial_balance:
    shell: echo "balance=0.00" >> "$PORPOISE_OUTPUT"
  sign_off:
    needs: [trial_balance]
    approval:
      message: Close ${{ params.month }} with a balance of ${{ tasks.trial_balance.outputs.balance }}?
      required: 2
      not_starter: true
    timeout: 3d
  close:
    needs: [sign_off]
    shell: echo "$month is closed, and is paid on $payday"
