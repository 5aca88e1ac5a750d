#!/usr/bin/env bash
# Arguments: NAME=DEFAULT... -- COMMAND...
outputs=()
while [ "$1" != -- ]; do outputs+=("$1") && shift; done
shift
exec 3>&1
"$@" 2>&1 3>&- | tee /dev/fd/4 4>&1 >&3 | LC_ALL=C awk -v mark="END-$RANDOM$RANDOM" '
  function keep(pair, is_declared,  at, name) {
    name = substr(pair, 1, (at = index(pair, "=")) - 1)
    if (at && (is_declared || name in value)) value[name] = substr(pair, at + 1)
  }
  BEGIN { for (i = 1; i < ARGC; i++) keep(ARGV[i], 1); ARGC = 1 }
  {
    for (rest = $0; ; rest = substr(rest, end + 2)) {
      if (!lines && !match(rest, /[$#][{]setValue[(]/)) next
      if (!lines) { rest = substr(rest, RSTART + RLENGTH); pair = "" }
      if (!(end = index(rest, ")}"))) { pair = pair rest "\n"; lines = (lines + 1) % 1024; next }
      keep(pair substr(rest, 1, end - 1)); lines = 0
    }
  }
  END { for (name in value) print name "<<" mark "\n" value[name] "\n" mark }
' "${outputs[@]}" >> "$PORPOISE_OUTPUT"
codes=("${PIPESTATUS[@]}")
exit $((codes[0] ? codes[0] : codes[2]))
