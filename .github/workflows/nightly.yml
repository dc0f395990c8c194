# Explores the reference stack. A violation here is a false alarm, or a bug in that stack.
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

      - uses: actions/cache/restore@v5
        id: examples
        with:
          path: .mirofish-contracts/examples
          key: mirofish-examples-${{ matrix.shard }}-${{ github.run_id }}-${{ github.run_attempt }}
          restore-keys: mirofish-examples-${{ matrix.shard }}-

      - uses: ./
        with:
          stack: ""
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

      - uses: ./
        with:
          merge: shards
