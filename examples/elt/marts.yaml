# porpoise secret set mail 'smtp://USER:PASSWORD@HOST?from=jobs@example.com'
name: marts
description: Builds, checks and mails the revenue once both tables are new
triggered_by: { all: [orders, rates] }
outputs:
  currencies: ${{ tasks.export.outputs.count }}

tasks:
  build:
    sql: { connection: warehouse, file: revenue.sql }
  check:
    needs: [build]
    sql:
      connection: warehouse
      query: select currency, orders from revenue where eur is null
      assert: outputs.count == 0
    produces: revenue
  export:
    needs: [check]
    sql: { connection: warehouse, query: select * from revenue order by currency, into: revenue.csv }
    artifacts: [revenue.csv]
  tell:
    needs: [export]
    email:
      connection: mail
      to: finance@example.com
      subject: Revenue in ${{ tasks.export.outputs.count }} currencies
      text: It is for the orders of ${{ run.assets.orders.last.time | date }}.
      attach: revenue.csv
