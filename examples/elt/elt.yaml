# porpoise secret set warehouse postgres://...; porpoise apply examples/elt
name: elt
description: Pulls new orders from an API, and loads a partner's rates once they have landed
schedule: "0 2 * * *"
concurrency: 1
files: [shop.py]
params:
  api: http://127.0.0.1:8080
  inbox: /data/inbox
state:
  newest: ${{ tasks.pull.outputs.result }}

tasks:
  tables:
    sql: { connection: warehouse, file: tables.sql }

  pull:
    function:
      call: shop:pull
      args: { api: "${{ params.api }}", after: "${{ state.newest | default(0) }}" }
    artifacts: [orders.jsonl]
    retry: 3
  load_orders:
    needs: [tables, pull]
    inputs: [pull]
    sql:
      connection: warehouse
      # What a run has loaded before it failed is pulled again.
      query: delete from orders where id > :after
      bind: { after: "${{ state.newest | default(0) }}" }
      load: orders.jsonl
      table: orders
    produces: orders

  landed:
    env: { INBOX: "${{ params.inbox }}" }
    shell: cp "$INBOX/rates.csv" .
    artifacts: [rates.csv]
    poll: 5s
    timeout: 6h
  load_rates:
    needs: [tables, landed]
    inputs: [landed]
    sql: { connection: warehouse, query: delete from rates, load: rates.csv, table: rates }
    produces: rates
