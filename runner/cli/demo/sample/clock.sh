#!/usr/bin/env bash
# Arithmetic on clock times.

# to_seconds 01:02:03 prints 3723.
to_seconds() {
  local hours minutes seconds
  IFS=: read -r hours minutes seconds <<<"$1"
  echo $((hours * 3600 + minutes * 60 + seconds))
}

# minutes_between 10:15 11:00 prints 45.
minutes_between() {
  local from=$((${1%:*} * 60 + ${1#*:}))
  local to=$((${2%:*} * 60 + ${2#*:}))
  echo $((to - from))
}
