#!/bin/bash
# Creates the database with the redundancy mode $1, once. The mark is on the data's volume, so it outlives the
# machine, and FoundationDB itself refuses to create a database that exists.
set -euo pipefail
mark=/var/lib/foundationdb/porpoise-created
[ ! -e "$mark" ] || exit 0

said=$(fdbcli -C /etc/foundationdb/fdb.cluster --timeout 120 --exec "configure new $1 ssd" 2>&1) || true
echo "$said"
grep -qE 'Database (created|already exists)' <<< "$said"
touch "$mark"
