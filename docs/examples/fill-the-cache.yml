# A workflow that an issue starts may read the cache but not save it. This one saves it.
name: Fill torchbisect's cache
on:
  workflow_dispatch:
  schedule:
    - cron: "0 4 * * 1,4" # GitHub drops a cache that has not been used for a week
permissions:
  contents: read
jobs:
  fill:
    runs-on: ubuntu-latest
    timeout-minutes: 60
    steps:
      - run: echo 'import torch' > import_torch.py
      # Replace OWNER with the account that holds torchbisect, and main with a commit.
      - uses: OWNER/torchbisect@main
        with:
          repro: import_torch.py
          from: "2.6"
          options: --all --repeat 1 --device cpu
