#!/usr/bin/env bash
# Prints its results as TAP.
# shellcheck source-path=SCRIPTDIR
source ./versions.sh

count=0
failed=0

# check NAME COMMAND...
check() {
  count=$((count + 1))
  if "${@:2}"; then
    echo "ok $count - $1"
  else
    echo "not ok $count - $1"
    failed=1
  fi
}

check "a lower patch is older" older 1.2.3 1.2.4
check "the newest is found" test "$(newest 1.0.0 2.0.0 1.5.0)" = 2.0.0
check "the next minor resets the patch" test "$(next_minor 1.4.2)" = 1.5.0

echo "1..$count"
exit "$failed"
