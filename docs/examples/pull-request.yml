# Copy to .github/workflows/ in your fork, or let `mirofish-contracts init` do it.
# It fails on a violation that the baseline does not know.
name: Contracts

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read
  # For the comment with the summary.
  pull-requests: write

concurrency:
  group: ${{ github.workflow }}-${{ github.ref }}
  cancel-in-progress: true

jobs:
  gate:
    runs-on: ubuntu-latest
    timeout-minutes: 45
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false
          # With its base, so that an edit to the baseline or the settings is flagged.
          fetch-depth: 2

      # Your fork's own install steps go here. The ui contracts need the frontend's dependencies too.

      # The base commit's run, to show how a pull request changes the stack's behaviour.
      # The merge's first parent is that commit. The event's base.sha can be an older one.
      - if: github.event_name == 'pull_request'
        id: base
        run: echo "commit=$(git rev-parse HEAD^1)" >>"$GITHUB_OUTPUT"
      - if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v5
        with:
          path: mirofish-base
          key: mirofish-reports-${{ steps.base.outputs.commit }}

      # Name the repository that holds your copy of the suite, and pin a commit.
      - uses: OWNER/mirofish-contracts@main
        with:
          baseline: mirofish-baseline.json
          base: mirofish-base
          browser: true

      - if: ${{ !cancelled() && github.event_name == 'push' && hashFiles('mirofish-reports/histories/run.json') }}
        id: keep
        run: cp -r mirofish-reports mirofish-base
      - if: ${{ !cancelled() && steps.keep.outcome == 'success' }}
        uses: actions/cache/save@v5
        with:
          path: mirofish-base
          key: mirofish-reports-${{ github.sha }}
