# Copy to .github/workflows/ in your fork. Three machines explore for 30 minutes each.
name: Nightly contracts

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read

jobs:
  explore:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      # Your fork's own install steps go here. The ui contracts need the frontend's dependencies too.

      - uses: actions/cache/restore@v5
        id: examples
        with:
          path: .mirofish-contracts/examples
          key: mirofish-examples-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: mirofish-examples-${{ matrix.shard }}-

      # Name the repository that holds your copy of the suite, and pin a commit.
      - uses: OWNER/mirofish-contracts@main
        with:
          baseline: mirofish-baseline.json
          profile: nightly
          budget: 30m
          shard: ${{ matrix.shard }}/${{ strategy.job-total }}
          artifact-name: mirofish-shard-${{ matrix.shard }}

      # Saved apart from the restore, because a nightly run that finds something fails the job.
      - uses: actions/cache/save@v5
        if: always()
        with:
          path: .mirofish-contracts/examples
          key: ${{ steps.examples.outputs.cache-primary-key }}

  merge:
    needs: explore
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    timeout-minutes: 15
    steps:
      - uses: actions/checkout@v6
        with:
          persist-credentials: false

      - uses: actions/download-artifact@v7
        with:
          pattern: mirofish-shard-*
          path: shards

      - uses: OWNER/mirofish-contracts@main
        with:
          merge: shards
          baseline: mirofish-baseline.json
