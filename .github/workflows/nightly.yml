name: nightly

on:
  schedule:
    - cron: "17 2 * * *"
  workflow_dispatch:

permissions:
  contents: read
  actions: read

jobs:
  baseline:
    runs-on: ubuntu-latest
    outputs:
      run: ${{ steps.find.outputs.run }}
    steps:
      # The newest report of this branch, whether its night was green or red. Never a fork's.
      - id: find
        env:
          GH_TOKEN: ${{ github.token }}
          NEWEST: >-
            [.artifacts[] | select(.expired | not) | .workflow_run
            | select(.head_repository_id == .repository_id and .head_branch == env.GITHUB_REF_NAME)][0].id // ""
        run: |
          found=$(gh api "repos/$GITHUB_REPOSITORY/actions/artifacts?name=nightly-report" --jq "$NEWEST")
          echo "run=$found" >> "$GITHUB_OUTPUT"

  shard:
    needs: baseline
    runs-on: ubuntu-latest
    timeout-minutes: 90
    strategy:
      fail-fast: false
      matrix:
        shard: [1, 2, 3]
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        if: needs.baseline.outputs.run
        with:
          name: nightly-report
          path: last-night
          run-id: ${{ needs.baseline.outputs.run }}
          github-token: ${{ github.token }}
      - run: pip install tox
      # Findings fail the merged report, and not a shard.
      - run: |
          baseline=()
          if [ -d last-night ]; then baseline=(--baseline last-night --trust); fi
          tox -e nightly -- --shard ${{ matrix.shard }}/3 --seed "$GITHUB_RUN_ID" --out run "${baseline[@]}" || test -f run/report.html
      - uses: actions/upload-artifact@v4
        with:
          name: shard-${{ matrix.shard }}
          path: run/records.jsonl

  report:
    needs: shard
    if: ${{ !cancelled() }}
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v4
      - uses: actions/setup-python@v5
        with:
          python-version: "3.11"
      - uses: actions/download-artifact@v4
        with:
          pattern: shard-*
          path: shards
      - run: pip install .
      - run: stridediff merge shards/* --out report
      - if: ${{ !cancelled() && hashFiles('report/report.md') }}
        run: cat report/report.md >> "$GITHUB_STEP_SUMMARY"
      - uses: actions/upload-artifact@v4
        if: ${{ !cancelled() && hashFiles('report/report.md') }}
        with:
          name: nightly-report
          path: report
