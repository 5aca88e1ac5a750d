#!/usr/bin/env bash
# Runs a script as Airflow's BashOperator does: without `set -e`, and with the last line that it prints as its `result`.
{ line=$(bash "$1" 2>&1 | tee /dev/fd/3 | tail -n 1; exit "${PIPESTATUS[0]}"); } 3> >(cat)
status=$?
printf 'result=%s\n' "${line%"${line##*[![:space:]]}"}" >> "$PORPOISE_OUTPUT"
exit "$status"
