name: Tests
on:
  push:
    branches: [main]
  pull_request:
permissions:
  contents: read
jobs:
  quick:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
        python: ["3.10", "3.13"]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: ${{ matrix.python }}
      - run: python -m pip install -e ".[test]"
      - run: python -m pytest -n auto
  lowest-versions:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.10"
      - run: python -m pip install uv
      - run: uv venv && uv pip install --resolution lowest-direct -e ".[test]"
      - run: .venv/bin/pytest -n auto
  real-bisection:
    strategy:
      fail-fast: false
      matrix:
        os: [ubuntu-latest, macos-latest, windows-latest]
    runs-on: ${{ matrix.os }}
    timeout-minutes: 30
    defaults:
      run:
        shell: bash
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: "3.11"
      - run: python -m pip install .
      - run: torchbisect doctor
      - run: torchbisect tests/data/cases/load_namespace.py --from 2.5.1 --to 2.6.0 --json result.json
      - name: The change was found, in wheels from PyTorch's index
        run: |
          jq -e '[.changes[].after] == ["2.6.0"] and (.sources | all(contains("pytorch.org")))' result.json
  everything:
    runs-on: ubuntu-latest
    timeout-minutes: 30
    steps:
      - uses: actions/checkout@v5
      - uses: actions/setup-python@v6
        with:
          python-version: |
            3.8
            3.12
      - run: sudo sysctl -e kernel.apparmor_restrict_unprivileged_userns=0
      - run: bash .ci/run
