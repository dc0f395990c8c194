# Copy to .github/workflows/ in your fork, or let `mirofish-contracts init` do it.
# It fails on a violation that the baseline does not know.
name: Contracts

on:
  pull_request:
  push:
    branches: [main]

permissions:
  contents: read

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
      - if: github.event_name == 'pull_request'
        uses: actions/cache/restore@v5
        with:
          path: mirofish-base
          key: mirofish-reports-${{ github.event.pull_request.base.sha }}

      # Name the repository that holds your copy of the suite, and pin a commit.
      - uses: OWNER/mirofish-contracts@main
        with:
          baseline: mirofish-baseline.json
          base: mirofish-base
          browser: true

      - if: github.event_name == 'push'
        run: cp -r mirofish-reports mirofish-base
      - if: github.event_name == 'push'
        uses: actions/cache/save@v5
        with:
          path: mirofish-base
          key: mirofish-reports-${{ github.sha }}
