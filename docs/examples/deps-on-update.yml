# When an update by Dependabot or Renovate fails the tests, comments with the package that did it.
name: Which update broke it
on: pull_request
permissions:
  contents: read
jobs:
  test:
    runs-on: ubuntu-latest
    steps:
      - uses: actions/checkout@v6
      # Your own tests go here.
      - run: pipx run uv run --locked pytest

  culprit:
    needs: test
    if: failure() && contains(fromJSON('["dependabot[bot]", "renovate[bot]"]'), github.event.pull_request.user.login)
    runs-on: ubuntu-latest
    timeout-minutes: 60
    outputs:
      verdict: ${{ steps.deps.outputs.verdict }}
    steps:
      - uses: actions/checkout@v6
        with:
          # The checkout is the pull request merged into its base, which is then HEAD~1.
          fetch-depth: 2
          persist-credentials: false
      # Replace OWNER with the account that holds torchbisect, and main with a commit.
      - id: deps
        uses: OWNER/torchbisect@main
        with:
          subcommand: deps
          command: pytest
          from: HEAD~1:uv.lock
          to: uv.lock

  # This job alone may write, and it runs none of the updated packages.
  comment:
    needs: culprit
    if: ${{ !cancelled() && needs.culprit.outputs.verdict == 'changed' }}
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
