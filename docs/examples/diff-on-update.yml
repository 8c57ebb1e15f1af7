# When a pull request changes the lock file, comments with the lines that get other results.
name: What the update changes
on:
  pull_request:
    paths: [uv.lock]
permissions:
  contents: read
jobs:
  diff:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    outputs:
      verdict: ${{ steps.diff.outputs.verdict }}
    steps:
      - uses: actions/checkout@v6
        with:
          # The checkout is the pull request merged into its base, which is then HEAD~1.
          fetch-depth: 2
          persist-credentials: false
      # Replace OWNER with the account that holds torchbisect, and main with a commit.
      - id: diff
        uses: OWNER/torchbisect@main
        with:
          subcommand: diff
          command: pytest
          from: HEAD~1:uv.lock
          to: uv.lock

  # This job alone may write, and it runs none of the updated packages.
  comment:
    needs: diff
    if: needs.diff.outputs.verdict == 'changed'
    runs-on: ubuntu-latest
    permissions:
      pull-requests: write
    steps:
      - uses: actions/download-artifact@v7
        with:
          name: torchbisect-report
      - run: gh pr comment "$PULL_REQUEST" --body-file report.md
        env:
          GH_TOKEN: ${{ github.token }}
          PULL_REQUEST: ${{ github.event.pull_request.html_url }}
