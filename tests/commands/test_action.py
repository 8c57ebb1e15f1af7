import json
import os
import shutil
import subprocess
import sys
from pathlib import Path

import pytest
import yaml

from support import sandboxed, wheel
from support.history import SCRIPT, history
from support.repositories import Repository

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


@sandboxed
def test_the_example_names_the_culprit_among_grouped_updates(tmp_path, index):
    example = yaml.safe_load((ROOT / "docs/examples/deps-on-update.yml").read_text("utf-8"))
    inputs = example["jobs"]["culprit"]["steps"][-1]["with"]
    index.add(*(wheel(name, version) for name in ("lib", "other") for version in "12"))
    repository = Repository(tmp_path / "checkout")
    for version in "12":
        files = {"requirements.txt": f"lib=={version}\nother=={version}\n"}
        repository.commit("Bump", files | {"check.py": "import lib\nassert lib.__version__ < '2'"})
    env = {
        **{name: str(tmp_path / name) for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")},
        "RUNNER_TEMP": str(tmp_path),
        "SUBCOMMAND": inputs["subcommand"],
        "REPRO": "",
        "OPTIONS": f"--index {index.url} --repeat 1 --no-explain",
        "TORCHBISECT_COMMAND": "python check.py",
        "TORCHBISECT_FROM": inputs["from"].replace("uv.lock", "requirements.txt"),
        "TORCHBISECT_TO": inputs["to"].replace("uv.lock", "requirements.txt"),
    }
    step = [sys.executable, ROOT / ".github/action/run.py"]
    subprocess.run(step, env={**os.environ, **env}, cwd=repository.folder, check=True)
    assert (tmp_path / "GITHUB_OUTPUT").read_text() == "verdict=changed\n"
    result = json.loads((tmp_path / "torchbisect-report/result.json").read_bytes())
    assert [culprit["package"] for culprit in result["culprits"]] == ["lib"]
    assert "lib<2" in (tmp_path / "torchbisect-report/report.md").read_text("utf-8")


@sandboxed
def test_the_example_lists_the_lines_that_an_update_changes(tmp_path, index):
    example = yaml.safe_load((ROOT / "docs/examples/diff-on-update.yml").read_text("utf-8"))
    inputs = example["jobs"]["diff"]["steps"][-1]["with"]
    index.add(*(wheel("lib", n, {"lib/__init__.py": f"SIZE = {n}0"}) for n in "12"))
    repository = Repository(tmp_path / "checkout")
    for version in "12":
        files = {"requirements.txt": f"lib=={version}\n", "check.py": "import lib\nassert lib.SIZE"}
        repository.commit("Bump", files)
    env = {
        **{name: str(tmp_path / name) for name in ("GITHUB_STEP_SUMMARY", "GITHUB_OUTPUT")},
        "RUNNER_TEMP": str(tmp_path),
        "SUBCOMMAND": inputs["subcommand"],
        "REPRO": "",
        "OPTIONS": f"--index {index.url}",
        "TORCHBISECT_COMMAND": "python check.py",
        "TORCHBISECT_FROM": inputs["from"].replace("uv.lock", "requirements.txt"),
        "TORCHBISECT_TO": inputs["to"].replace("uv.lock", "requirements.txt"),
    }
    step = [sys.executable, ROOT / ".github/action/run.py"]
    subprocess.run(step, env={**os.environ, **env}, cwd=repository.folder, check=True)
    assert (tmp_path / "GITHUB_OUTPUT").read_text() == "verdict=changed\n"
    comment = (tmp_path / "torchbisect-report/report.md").read_text("utf-8")
    assert "| `check.py:2` | `lib.SIZE` | `10 → 20` |" in comment
