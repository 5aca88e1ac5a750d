# porpoise run examples/sql.yaml --secret shop=sqlite://$PWD/shop.db
# A postgres:// or mysql:// URL works too.
name: sql
description: Loads a table in one transaction, and fans out over the rows of a query
params:
  least: 20

tasks:
  load:
    sql:
      connection: shop
      query:
        - create table if not exists example_orders (region varchar(20), eur integer)
        - delete from example_orders
        - insert into example_orders values ('asia', 30), ('asia', 12), ('europe', 25), ('europe', 40)
  regions:
    needs: [load]
    sql:
      connection: shop
      query: select region, count(*) as orders from example_orders where eur >= :least group by region order by region
      bind: { least: "${{ params.least }}" }
  report:
    needs: [regions]
    for_each: tasks.regions.outputs.rows
    shell: echo "${{ item.region }} has ${{ item.orders }}"
