#!/usr/bin/env bash
# The action's main step. Usage: check.sh PATH_OF_MIROFISH_CONTRACTS
# Inputs arrive as INPUT_* variables, so that no value is ever read as shell code.
set -euo pipefail

if [[ -n ${PYTHON_LIBRARIES:-} ]]; then
  export LD_LIBRARY_PATH=$PYTHON_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
fi

arguments=()
option() {
  if [[ -n $2 ]]; then arguments+=("$1=$2"); fi
}

if [[ -n ${INPUT_MERGE:-} ]]; then
  arguments+=(merge)
  # A lone downloaded artifact is unpacked without a folder of its own.
  if [[ -f $INPUT_MERGE/report.json ]]; then
    arguments+=("$INPUT_MERGE/report.json")
  else
    arguments+=("$INPUT_MERGE"/*/report.json)
  fi
else
  arguments+=(run -n "${INPUT_WORKERS:-auto}")
  option --stack "${INPUT_STACK:-}"
  option --stack-python "${INPUT_STACK_PYTHON:-}"
  option --profile "${INPUT_PROFILE:-}"
  option --budget "${INPUT_BUDGET:-}"
  option --shard "${INPUT_SHARD:-}"
  if [[ ${INPUT_COVERAGE:-} == true ]]; then arguments+=(--coverage); fi
  if [[ -n ${INPUT_BASE:-} && -d $INPUT_BASE/histories ]]; then option --base "$INPUT_BASE"; fi
  # A pull request is checked out as a merge, whose first parent is its base.
  if [[ -n ${GITHUB_BASE_REF:-} ]] && git rev-parse --quiet --verify 'HEAD^2' >/dev/null 2>&1; then
    option --diff-base 'HEAD^1'
    if [[ ${INPUT_CHANGED:-} == true ]]; then option --changed 'HEAD^1'; fi
  fi
fi
option --settings "${INPUT_SETTINGS:-}"
option --baseline "${INPUT_BASELINE:-}"
option --report-dir "$INPUT_REPORT_DIR"
while read -r argument; do
  if [[ -n $argument ]]; then arguments+=("$argument"); fi
done <<<"${INPUT_ARGS:-}"

# Only files that are newer than this one are this run's.
began=$(mktemp)
trap 'rm -f "$began"' EXIT

# The log may quote the stack, so the runner is told to obey nothing in it.
token=$(od -An -N16 -tx1 /dev/urandom | tr -d ' \n')
echo "::stop-commands::$token"
status=0
"$1" "${arguments[@]}" 2>&1 || status=$?
printf '\n::%s::\n' "$token"
# The suite has escaped the stack's text in these.
if [[ $INPUT_REPORT_DIR/annotations.txt -nt $began ]]; then cat "$INPUT_REPORT_DIR/annotations.txt"; fi

echo "status=$status" >>"$GITHUB_OUTPUT"
summary=$RUNNER_TEMP/mirofish-summary.md
if [[ $INPUT_REPORT_DIR/report-summary.md -nt $began ]]; then
  cp "$INPUT_REPORT_DIR/report-summary.md" "$summary"
  cat "$summary"
  printf '\n<details><summary>The whole report</summary>\n\n'
  cat "$INPUT_REPORT_DIR/report.md"
  printf '\n</details>\n'
else
  echo "## MiroFish contracts: no report. The job's log has the cause." | tee "$summary"
fi >>"$GITHUB_STEP_SUMMARY"
exit "$status"
