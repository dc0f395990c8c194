name: MiroFish contracts
description: Check an installed MiroFish stack against its contracts, and publish the reports.
branding:
  icon: check-circle
  color: blue

inputs:
  stack:
    description: The installed checkout, or the URL of a running stack. Empty for the stack in the settings file, or else the reference stack.
    default: .
  stack-python:
    description: The stack's own interpreter, if it is not in the checkout's .venv.
  baseline:
    description: The file of known violations.
  base:
    description: The report folder of a run on the base commit. If it exists, the summary lists how behaviour changed.
  changed:
    description: Whether a pull request gets only the scenarios that it can affect. It needs `base`, and gets the whole gate without it.
    default: "false"
  comment:
    description: Whether to keep the summary in one comment on the pull request, where the token may write one.
    default: "true"
  token:
    description: The token for that comment. The stack never sees it.
    default: ${{ github.token }}
  coverage:
    description: Whether to list the changed lines that no scenario ran.
    default: "false"
  settings:
    description: The settings file, if it is not mirofish-contracts.toml.
  profile:
    description: gate or nightly.
  budget:
    description: A bound on the run's time, such as 30m.
  shard:
    description: This job's share of the run, such as 1/3.
  workers:
    description: The number of pytest workers.
    default: auto
  args:
    description: Further arguments, one a line, such as --contract=stop.*
  browser:
    description: Whether to install Playwright for the ui contracts. They also need Chromium or Chrome on PATH, as on GitHub's runners, and the frontend's dependencies.
    default: "true"
  merge:
    description: A folder with a report folder for each shard. They are joined, and nothing is run.
  report-dir:
    description: Where to write the reports.
    default: mirofish-reports
  artifact-name:
    description: The name of the uploaded reports. Each job of a workflow needs its own.
    default: mirofish-reports

outputs:
  status:
    description: 0 for nothing new, 1 for a new violation, 2 for could not tell.
    value: ${{ steps.check.outputs.status }}

runs:
  using: composite
  steps:
    # The suite gets an environment of its own: its dependencies conflict with the stack's.
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.11"
        update-environment: false

    - id: install
      name: Install mirofish-contracts
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
        EXTRAS: ${{ inputs.browser == 'true' && '[browser]' || '' }}
      run: |
        # With update-environment off, nothing tells a container's loader where libpython is.
        libraries=$(dirname "$PYTHON")/../lib
        echo "libraries=$libraries" >>"$GITHUB_OUTPUT"
        export LD_LIBRARY_PATH=$libraries${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        "$PYTHON" -m venv "$RUNNER_TEMP/mirofish-contracts"
        "$RUNNER_TEMP/mirofish-contracts/bin/python" -m pip install --quiet \
          --constraint "$GITHUB_ACTION_PATH/constraints.txt" "$GITHUB_ACTION_PATH$EXTRAS"

    - id: check
      name: Check the contracts
      shell: bash
      env:
        PYTHON_LIBRARIES: ${{ steps.install.outputs.libraries }}
        INPUT_BASE: ${{ inputs.base }}
        INPUT_CHANGED: ${{ inputs.changed }}
        INPUT_COVERAGE: ${{ inputs.coverage }}
        INPUT_STACK: ${{ inputs.stack }}
        INPUT_STACK_PYTHON: ${{ inputs.stack-python }}
        INPUT_BASELINE: ${{ inputs.baseline }}
        INPUT_SETTINGS: ${{ inputs.settings }}
        INPUT_PROFILE: ${{ inputs.profile }}
        INPUT_BUDGET: ${{ inputs.budget }}
        INPUT_SHARD: ${{ inputs.shard }}
        INPUT_WORKERS: ${{ inputs.workers }}
        INPUT_ARGS: ${{ inputs.args }}
        INPUT_MERGE: ${{ inputs.merge }}
        INPUT_REPORT_DIR: ${{ inputs.report-dir }}
      run: |
        bash "$GITHUB_ACTION_PATH/.github/scripts/check.sh" "$RUNNER_TEMP/mirofish-contracts/bin/mirofish-contracts"

    - name: Upload the reports
      if: always()
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact-name }}
        path: ${{ inputs.report-dir }}
        if-no-files-found: ignore

    - id: comment
      name: Update the comment
      if: ${{ !cancelled() && steps.check.outputs.status && inputs.comment == 'true' && github.event.pull_request && !inputs.shard }}
      continue-on-error: true
      shell: bash
      env:
        PYTHON_LIBRARIES: ${{ steps.install.outputs.libraries }}
        INPUT_TOKEN: ${{ inputs.token }}
        INPUT_ARTIFACT_NAME: ${{ inputs.artifact-name }}
      # -I keeps the checkout's own modules away from the token.
      run: |
        export LD_LIBRARY_PATH=$PYTHON_LIBRARIES${LD_LIBRARY_PATH:+:$LD_LIBRARY_PATH}
        "$RUNNER_TEMP/mirofish-contracts/bin/python" -I -m mirofish_contracts.tools.workflow.comment \
          "$RUNNER_TEMP/mirofish-summary.md"
