import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support.history import SCRIPT, history

ROOT = Path(__file__).parents[2]


def test_no_input_is_pasted_into_a_shell():
    steps = yaml.safe_load((ROOT / "action.yml").read_text("utf-8"))["runs"]["steps"]
    scripts = [step["run"] for step in steps if "run" in step]
    assert scripts
    assert not any("${{" in script for script in scripts)


@pytest.mark.skipif(not shutil.which("bwrap"), reason="needs bubblewrap")
def test_an_issue_is_bisected_without_its_script_seeing_the_token(tmp_path, index):
    index.add(*history())
    look = (
        "import glob\n"
        "files = glob.glob('/proc/*/environ')\n"
        "print('SEEN', [f for f in files if b'ghs_' in open(f, 'rb').read()])\n"
    )
    issue = {"title": "$(touch owned)", "body": f"`touch owned`\n```python\n{look}{SCRIPT}```"}
    index.static["/api/repos/some/project/issues/7"] = json.dumps(issue).encode()
    files = {name: tmp_path / name for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")}
    env = {
        **{name: str(file) for name, file in files.items()},
        "RUNNER_TEMP": str(tmp_path),
        "GITHUB_SERVER_URL": index.base,
        "GITHUB_API_URL": f"{index.base}/api",
        "GITHUB_TOKEN": "ghs_0123456789",
        "REPRO": f"{index.base}/some/project/issues/7",
        "OPTIONS": f"--index {index.url} --no-sandbox --to 1.2.0 --repeat 1 -- $(touch owned)",
        "TORCHBISECT_FROM": "1.1",
        "TORCHBISECT_TO": "",
    }
    step = [sys.executable, ROOT / ".github/action/run.py"]
    subprocess.run(step, env={**os.environ, **env}, cwd=tmp_path, check=True)
    assert files["GITHUB_OUTPUT"].read_text() == "verdict=changed\n"
    assert "shape [4] → [6]" in files["GITHUB_STEP_SUMMARY"].read_text("utf-8")
    result = json.loads((tmp_path / "torchbisect-report/result.json").read_bytes())
    assert result["probes"][0]["stdout"].startswith("SEEN []")
    assert not list(tmp_path.rglob("owned"))
