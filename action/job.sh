#!/usr/bin/env bash
# The commands of action.yml's steps. Every input comes by environment, and is never read as code.
set -euo pipefail

home=$RUNNER_TEMP/runner
run=$home/run
rules=(--config "$home/config.toml" --policy "$home/policy.toml")
PATH=$home/bin:$PATH
# Stock Ubuntu runners have Docker, and restrict the namespaces that the native backend needs.
export RUNNER_BACKEND=${RUNNER_BACKEND:-docker}
mkdir -p "$home"

# runner defuses workflow commands in foreign text; this is a second guard.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
trap 'echo "::$token::"' EXIT

if [[ $1 == check-* ]]; then
  printf '%s\n' "$CONFIG" >"$home/config.toml"
  printf '%s\n' "$POLICY" >"$home/policy.toml"
fi

case $1 in
install)
  cargo install --locked --path "$GITHUB_ACTION_PATH/runner/cli" --root "$home"
  ;;
check-fix)
  runner audit "${rules[@]}"
  ;;
check-observe)
  runner verify "$run" --issue="$ISSUE" --rerun "${rules[@]}"
  ;;
check-publish)
  runner verify "$run" --issue="$ISSUE" "${rules[@]}"
  ;;
fix)
  while read -r line; do
    if [[ $line =~ ^([A-Z_][A-Z0-9_]*)[[:space:]]*=(.*)$ ]]; then
      export "${BASH_REMATCH[1]}=${BASH_REMATCH[2]}"
    elif [[ $line == *[![:space:]]* ]]; then
      echo "Each line of the input 'endpoint-keys' must be VARIABLE=key, with the variable in capitals." >&2
      exit 2
    fi
  done <<<"$ENDPOINT_KEYS"
  unset ENDPOINT_KEYS
  if [[ -z $RESUME ]]; then
    runner fix --yes --publish-later --out "$run" "${rules[@]}" -- "$ISSUE"
  else
    runner fix --yes --publish-later --out "$run" "${rules[@]}" --resume "$home/parent"
    # The ci budget counts commits, so a pass that makes none must end the chain.
    if cmp -s "$home/parent/fix.patch" "$run/fix.patch"; then
      echo "The repair changed nothing, so a person must look at CI." | tee -a "$GITHUB_STEP_SUMMARY"
      exit 1
    fi
  fi
  ;;
publish)
  flags=(--yes --no-repair ${FORK:+"--fork=$FORK"})
  [[ $CI_MINUTES == 0 ]] || flags+=(--watch-ci "--ci-minutes=$CI_MINUTES")
  # Only this job's own watching may ask for another pass.
  rm -f "$run/ci-failure.log"
  runner publish "$run" "${flags[@]}" "${rules[@]}" || {
    status=$?
    [[ $status == 1 && -f $run/ci-failure.log ]] || exit "$status"
    echo "repair=true" >>"$GITHUB_OUTPUT"
  }
  ;;
*)
  echo "The input 'job' must be fix, observe or publish." >&2
  exit 2
  ;;
esac
