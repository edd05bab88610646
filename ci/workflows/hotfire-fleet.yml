# Spreads the matrix over several runners, and merges their results into one verdict.
# To describe your own runners, give the plan step one line of args for each: --runner=runners/a100.yaml
name: hotfire fleet

on:
  workflow_dispatch:

permissions: {}

concurrency:
  group: hotfire-fleet-${{ github.ref }}
  cancel-in-progress: false

jobs:
  plan:
    name: Plan
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      jobs: ${{ steps.plan.outputs.jobs }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - id: plan
        uses: ./.github/actions/hotfire # zizmor: ignore[self-repository] actionlint rejects the $/ form
        with:
          source: ${{ vars.HOTFIRE_SOURCE }}
          command: plan

  shard:
    name: ${{ matrix.name }}
    needs: plan
    strategy:
      fail-fast: false
      matrix: ${{ fromJSON(needs.plan.outputs.jobs) }}
    runs-on: ${{ matrix.runs-on }}
    container: ${{ matrix.container }} # zizmor: ignore[unpinned-images] only a runner in Kubernetes has one
    timeout-minutes: 480
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: ./.github/actions/hotfire # zizmor: ignore[self-repository] actionlint rejects the $/ form
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        with:
          source: ${{ vars.HOTFIRE_SOURCE }}
          artifact: ${{ matrix.name }}
          args: |
            --shard=${{ matrix.shard }}
            --runner=${{ matrix.runner }}
            -nauto

  verdict:
    name: Verdict
    needs: shard
    if: always()
    runs-on: ubuntu-latest
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: shard-*
          path: ${{ runner.temp }}/shards
      - uses: ./.github/actions/hotfire # zizmor: ignore[self-repository] actionlint rejects the $/ form
        with:
          source: ${{ vars.HOTFIRE_SOURCE }}
          command: report
          path: ${{ runner.temp }}/shards
