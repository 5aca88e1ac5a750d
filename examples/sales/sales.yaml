# validate ─┬─ europe ───┬─ report
#           ├─ americas ─┤
# rates ────┴─ asia ─────┘
name: sales
description: Totals a week of made-up orders by region, in euros
params:
  status: { default: paid, enum: [paid, refunded], description: Which orders to count }
files: [orders.csv, total.sh]
defaults:
  timeout: 1m
  env: { LC_ALL: C }   # a decimal point, whatever the locale

tasks:
  validate:
    shell: |
      awk -F, -v status="$status" '
        NR > 1 && (NF != 8 || $5 !~ /^[0-9]+$/ || $6 !~ /^[0-9.]+$/) { print "bad row " NR ": " $0; bad = 1 }
        $8 == status { orders++ }
        END {
          print "read " NR - 1 " rows"
          print "orders=" orders + 0 >> ENVIRON["PORPOISE_OUTPUT"]
          exit bad
        }' orders.csv

  rates:
    description: Stands in for a flaky service. Its first attempt fails on purpose, to show a retry.
    shell: |
      if [ "$PORPOISE_ATTEMPT" = 1 ]; then
        echo "pretending that the exchange-rate service is down" >&2
        exit 1
      fi
      echo "to_eur=EUR:1 GBP:1.18 USD:0.91 SGD:0.69" >> "$PORPOISE_OUTPUT"
    retry: { times: 2, delay: 1s }

  europe:
    needs: [validate, rates]
    env: { RATES: "${{ tasks.rates.outputs.to_eur }}" }
    shell: ./total.sh europe

  americas:
    needs: [validate, rates]
    env: { RATES: "${{ tasks.rates.outputs.to_eur }}" }
    shell: ./total.sh americas

  asia:
    needs: [validate, rates]
    env: { RATES: "${{ tasks.rates.outputs.to_eur }}" }
    shell: ./total.sh asia

  report:
    description: Joins the regions, and fails if an order was counted in none of them.
    needs: [europe, americas, asia]
    env: { EXPECTED: "${{ tasks.validate.outputs.orders }}" }
    shell: |
      awk '
        BEGIN { row = "%-9s %6s %9s\n"; printf row, "region", "orders", "EUR" }
        { printf row, $1, $2, $3; orders += $2; eur += $3 }
        END {
          printf row, "total", orders, sprintf("%.2f", eur)
          printf "eur=%.2f\n", eur >> ENVIRON["PORPOISE_OUTPUT"]
          if (orders != ENVIRON["EXPECTED"]) { print "expected " ENVIRON["EXPECTED"] " orders"; exit 1 }
        }' <<TOTALS
      europe ${{ tasks.europe.outputs.orders }} ${{ tasks.europe.outputs.eur }}
      americas ${{ tasks.americas.outputs.orders }} ${{ tasks.americas.outputs.eur }}
      asia ${{ tasks.asia.outputs.orders }} ${{ tasks.asia.outputs.eur }}
      TOTALS
