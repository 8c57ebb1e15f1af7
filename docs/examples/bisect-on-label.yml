# Bisects an issue's repro when a maintainer gives it the label "bisect".
name: Bisect
on:
  issues:
    types: [labeled]
permissions:
  issues: read
jobs:
  bisect:
    if: github.event.label.name == 'bisect'
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      # Replace OWNER with the account that holds torchbisect, and main with a commit.
      - uses: OWNER/torchbisect@main
        with:
          repro: ${{ github.event.issue.html_url }}
          options: --device cpu
