#!/usr/bin/env bash
# Version numbers of the form MAJOR.MINOR.PATCH.

# older A B succeeds if A came before B.
older() {
  [[ $1 < $2 ]]
}

# newest VERSION... prints the latest of them.
newest() {
  printf '%s\n' "$@" | sort | tail -n 1
}

# next_minor 1.4.2 prints 1.5.0.
next_minor() {
  local major minor
  IFS=. read -r major minor _ <<<"$1"
  echo "$major.$((minor + 1)).0"
}
