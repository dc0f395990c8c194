# Copy to .github/workflows/ in your fork. It fails on a violation that the baseline does not know.
name: Contracts

on:
  pull_request:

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

      # Your fork's own install steps go here.

      # Name the repository that holds your copy of the suite, and pin a commit.
      - uses: OWNER/mirofish-contracts@main
        with:
          baseline: mirofish-baseline.json
