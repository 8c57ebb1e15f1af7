import platform
import shutil
from itertools import pairwise

import pytest
from click.testing import CliRunner

from support import torch
from torchbisect.cli import main

PYTHON = ".".join(platform.python_version_tuple()[:2])


@pytest.mark.own_cache
def test_a_sound_machine_passes_and_installs_nothing(torchbisect, index):
    index.add(torch("1.0.0"))
    ran = torchbisect("doctor", "--python", PYTHON)
    assert ran.code == 0, ran
    assert f"ok       Index: {index.url} lists and serves wheels." in ran.stdout
    assert f"ok       Pythons: {platform.python_version()}" in ran.stdout
    assert not list(torchbisect.cache.glob("*/envs/*"))


@pytest.mark.own_cache
def test_each_failure_says_what_to_do(torchbisect, index, tmp_path):
    index.add(torch("1.0.0"))
    index.add(torch("1.0.0+cpu"), folder="cpu")
    index.fail(r"\.whl$", 403)
    env = {
        "TORCHBISECT_INDEX": None,
        "UV_DEFAULT_INDEX": index.url,
        "TORCHBISECT_PYTORCH_INDEX": index.pytorch,
        "PATH": str(tmp_path),
    }
    ran = torchbisect("doctor", "--device", "cuda", "--python", "3.17", env=env)
    lines = ran.stdout.splitlines()
    advice = {
        " ".join(line.partition(":")[0].split()): following for line, following in pairwise(lines)
    }
    assert ran.code == 4, ran
    assert "--index pypi" in advice["warning PyTorch's index"]
    assert "firewall" in advice["FAILED Index"]
    assert "pyenv" in advice["warning Pythons"]
    assert "Install it" in advice["warning git"]
    assert "--device cpu" in advice["FAILED Devices"]
    assert "--no-sandbox" in advice["warning Sandbox"]


def test_a_disk_without_room_for_a_release(index, monkeypatch):
    nearly_full = shutil.disk_usage(".")._replace(free=10**6)
    monkeypatch.setattr(shutil, "disk_usage", lambda _: nearly_full)
    said = CliRunner().invoke(main, ["doctor", "--index", index.url, "--python", PYTHON]).output
    assert "point --cache-dir at another disk" in said
