name: torchbisect
description: Find the release, or the upgrade, that changed what a script or a test does. For Linux and macOS runners.
inputs:
  subcommand:
    description: run to bisect one package's releases, deps to find which upgrade did it, or diff to list what an upgrade silently changes.
    default: run
  repro:
    description: A file in the workspace, or the address of an issue, a comment, a gist or a post.
  command:
    description: In place of repro, a command to run in a copy of the workspace, such as pytest.
  from:
    description: The oldest release. By default the one that the issue names, else a backward search. For deps and diff, the old side.
  to:
    description: The newest release. For deps and diff, the new side.
  options:
    description: More options, quoted as in a shell. Nothing in them is expanded.
  token:
    description: For reading the issue. The script runs in a sandbox and never sees it.
    default: ${{ github.token }}
  cache-limit:
    description: The most disk for environments. GitHub keeps 10 GB of caches for a repository.
    default: 10GB
  artifact:
    description: The name under which the report is uploaded.
    default: torchbisect-report
outputs:
  verdict:
    description: changed, unchanged or inconclusive.
    value: ${{ steps.bisect.outputs.verdict }}
  folder:
    description: The folder with report.html, report.md and result.json.
    value: ${{ runner.temp }}/torchbisect-report
runs:
  using: composite
  steps:
    - id: python
      uses: actions/setup-python@v6
      with:
        python-version: "3.12"
        update-environment: false
    - name: Install torchbisect and its sandbox
      shell: bash
      env:
        PYTHON: ${{ steps.python.outputs.python-path }}
      run: |
        "$PYTHON" -m venv "$RUNNER_TEMP/torchbisect"
        "$RUNNER_TEMP/torchbisect/bin/pip" install --quiet "$GITHUB_ACTION_PATH"
        if [ "$RUNNER_OS" = Linux ] && ! bwrap --unshare-all --ro-bind / / true 2>/dev/null; then
          sudo apt-get update -qq
          sudo apt-get install -y -qq bubblewrap
          # Ubuntu 24.04 forbids the user namespaces that bubblewrap needs.
          sudo sysctl -e -q kernel.apparmor_restrict_unprivileged_userns=0
        fi
    - id: cache
      uses: actions/cache/restore@v6
      with:
        path: ${{ runner.temp }}/torchbisect-cache
        key: torchbisect-${{ runner.os }}-${{ runner.arch }}-${{ github.run_id }}
        restore-keys: torchbisect-${{ runner.os }}-${{ runner.arch }}-
    - id: bisect
      name: Bisect
      shell: bash
      env:
        SUBCOMMAND: ${{ inputs.subcommand }}
        REPRO: ${{ inputs.repro }}
        TORCHBISECT_COMMAND: ${{ inputs.command }}
        OPTIONS: ${{ inputs.options }}
        # Only a link needs it. A project's packages may be built, which is outside the sandbox.
        GITHUB_TOKEN: ${{ contains(inputs.repro, '://') && inputs.token || '' }}
        TORCHBISECT_FROM: ${{ inputs.from }}
        TORCHBISECT_TO: ${{ inputs.to }}
        TORCHBISECT_CACHE_LIMIT: ${{ inputs.cache-limit }}
      run: |
        "$RUNNER_TEMP/torchbisect/bin/python" -I "$GITHUB_ACTION_PATH/.github/action/run.py"
    # GitHub lets a workflow that an outsider can start, as with an issue, only read the cache.
    - if: ${{ !cancelled() && contains(fromJSON('["push", "pull_request", "schedule", "workflow_dispatch"]'), github.event_name) }}
      uses: actions/cache/save@v6
      with:
        path: ${{ runner.temp }}/torchbisect-cache
        key: ${{ steps.cache.outputs.cache-primary-key }}
    - if: ${{ !cancelled() }}
      uses: actions/upload-artifact@v6
      with:
        name: ${{ inputs.artifact }}
        path: ${{ runner.temp }}/torchbisect-report
        if-no-files-found: ignore
