#!/usr/bin/env bash
# The GitHub Action's main step. Inputs arrive in variables, and each line of
# one becomes a single argument, so that no input is ever read as shell.
set -euo pipefail

reports=$(mktemp -d "$RUNNER_TEMP/archcheck.XXXXXX")
args=(-o text -o "github=$reports/annotations" -o "json=$reports/report.json" -o "markdown=$GITHUB_STEP_SUMMARY")

add() { # PREFIX LINES
  while read -r line; do
    if [[ -n $line ]]; then args+=("$1$line"); fi
  done <<<"$2"
}
add --platforms= "${INPUT_PLATFORMS-}"
add --policy= "${INPUT_POLICY-}"
add --deep= "${INPUT_DEEP-}"
add --fail-on= "${INPUT_FAIL_ON-}"
add --unreleased= "${INPUT_UNRELEASED-}"
add --baseline= "${INPUT_BASELINE-}"
add --since= "${INPUT_SINCE-}"
add --output=sarif= "${INPUT_SARIF_FILE-}"
add '' "${INPUT_ARGS-}"
args+=(--)
add '' "${INPUT_TARGETS-}"

code=0
archcheck verify "${args[@]}" || code=$?
grep -s '^::' "$reports/annotations" || true
printf 'exit-code=%s\nreport=%s\n' "$code" "$reports/report.json" >>"$GITHUB_OUTPUT"
exit "$code"
