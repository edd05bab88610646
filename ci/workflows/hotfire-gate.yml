# Tests a change to the matrix or the deployment against the default branch, and comments on its pull request.
# It runs on push and never on pull_request, so that a fork's code cannot reach the runner.
name: hotfire upgrade gate

on:
  push:
    # Without this line, every tag would start it too.
    branches: ["**"]

permissions: {}

env:
  # The gate tests a push only if one of these files or folders has changed. It says when the list lacks one.
  HOTFIRE_WATCHED: |
    hotfire.yaml
  # On a branch, the commit at which it left the default branch. On that branch, the commit before the push.
  HOTFIRE_AGAINST: ${{ github.ref_name != github.event.repository.default_branch && format('origin/{0}...', github.event.repository.default_branch) || !github.event.created && github.event.before || '' }}

# A new push to a branch replaces the last. On the default branch, each push gets its own verdict.
concurrency:
  group: hotfire-gate-${{ github.ref_name == github.event.repository.default_branch && github.sha || github.ref }}
  cancel-in-progress: true

jobs:
  # With a filter on paths, a required check would never start, and the pull request would wait for ever.
  changes:
    name: Look for a change
    runs-on: ubuntu-latest
    permissions:
      contents: read
    outputs:
      unchanged: ${{ steps.look.outputs.unchanged }}
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - id: look
        name: Compare the watched files
        shell: bash
        run: |
          mapfile -t watched < <(grep . <<<"$HOTFIRE_WATCHED")
          if [ -n "$HOTFIRE_AGAINST" ] && git --literal-pathspecs diff --quiet "$HOTFIRE_AGAINST" -- "${watched[@]}"; then
            echo "unchanged=true" >>"$GITHUB_OUTPUT"
          fi

  gate:
    name: Test the candidates
    needs: changes
    # A skipped job counts as passed, so it also runs if that job has failed.
    if: ${{ !cancelled() && needs.changes.outputs.unchanged != 'true' }}
    runs-on: [self-hosted, gpu]
    timeout-minutes: 360
    permissions:
      contents: read
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
          fetch-depth: 0
      - uses: ./.github/actions/hotfire # zizmor: ignore[self-repository] actionlint rejects the $/ form
        env:
          HF_TOKEN: ${{ secrets.HF_TOKEN }}
        with:
          source: ${{ vars.HOTFIRE_SOURCE }}
          args: |
            --gate
            --against=${{ env.HOTFIRE_AGAINST }}
            -nauto

  # The job that can write runs no engine, and not on your runner.
  comment:
    name: Comment on the pull request
    needs: gate
    if: ${{ !cancelled() && needs.gate.result != 'skipped' && github.ref_name != github.event.repository.default_branch }}
    runs-on: ubuntu-latest
    permissions:
      contents: read
      pull-requests: write # to keep its one comment
    steps:
      - uses: actions/checkout@3d3c42e5aac5ba805825da76410c181273ba90b1 # v7.0.1
        with:
          persist-credentials: false
      - uses: actions/download-artifact@3e5f45b2cfb9172054b4087a40e8e0b5a5461e7c # v8.0.1
        with:
          pattern: hotfire-results
          merge-multiple: true
          path: ${{ runner.temp }}/gate
      - uses: ./.github/actions/hotfire # zizmor: ignore[self-repository] actionlint rejects the $/ form
        env:
          GITHUB_TOKEN: ${{ github.token }}
        with:
          source: ${{ vars.HOTFIRE_SOURCE }}
          command: ci
          args: |
            comment
            --results=${{ runner.temp }}/gate
