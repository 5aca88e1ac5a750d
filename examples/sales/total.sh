#!/bin/sh
# Totals one region's orders in euros. The param `status` and the task's RATES arrive as variables.
set -eu

awk -F, -v region="$1" -v status="${status:?}" -v rates="${RATES:?}" '
  BEGIN {
    for (n = split(rates, pairs, " "); n > 0; n--) {
      split(pairs[n], pair, ":")
      rate[pair[1]] = pair[2]
    }
  }
  $3 == region && $8 == status {
    if (!($7 in rate)) {
      print "no rate for " $7 > "/dev/stderr"
      exit 1
    }
    orders++
    eur += $5 * $6 * rate[$7]
  }
  END { printf "orders=%d\neur=%.2f\n", orders, eur }
' orders.csv >> "$PORPOISE_OUTPUT"
