#!/usr/bin/env bash
# Prints its results as TAP.
# shellcheck source-path=SCRIPTDIR
source ./clock.sh

count=0
failed=0

# check WANTED COMMAND...
check() {
  local wanted=$1 got
  shift
  got=$("$@" 2>&1)
  count=$((count + 1))
  if [[ $got == "$wanted" ]]; then
    echo "ok $count - $*"
  else
    echo "not ok $count - $*"
    echo "# wanted $wanted, got: $got"
    failed=1
  fi
}

check 0 to_seconds 00:00:00
check 3723 to_seconds 01:02:03
check 45 minutes_between 10:15 11:00

echo "1..$count"
exit "$failed"
