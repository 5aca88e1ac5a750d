# porpoise run examples/procedure.yaml --secret shop=@postgres-url.txt
name: procedure
description: Calls a stored procedure of PostgreSQL 14 or later, and uses its OUT value

tasks:
  define:
    sql:
      connection: shop
      query: |
        create or replace procedure example_gross(net numeric, out gross numeric)
        language plpgsql as $$ begin gross := net * 1.19; end $$
  call:
    needs: [define]
    procedure:
      connection: shop
      call: example_gross(:net, :gross)
      bind: { net: "10.50" }
  report:
    needs: [call]
    shell: echo "gross ${{ tasks.call.outputs.gross }}"
