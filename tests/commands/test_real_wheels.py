"""torch 1.4 to 1.6 from PyPI. Set TORCHBISECT_CACHE_DIR, or each test downloads them again."""

import json
import os
import subprocess
import sys
from pathlib import Path

import pytest
from uv import find_uv_bin

pytestmark = [
    pytest.mark.wheels,
    pytest.mark.skipif(sys.platform != "linux", reason="PyPI has these releases for Linux"),
]
DATA = Path(__file__).parents[1] / "data"
RANGE = ("--from", "1.4", "--to", "1.6")
ENDS = ("--from", "1.4.0", "--to", "1.5.0", "--repeat", "2")
EDGE = ("1.4.0", "1.5.0")


@pytest.mark.parametrize("options", [RANGE, (*ENDS, "--expect-shape", "1,10,26,26", "--sandbox")])
def test_circular_padding(torchbisect, options):
    ran = torchbisect(DATA / "cases/circular_padding_grows.py", *options)
    assert ran.edges == [EDGE], ran
    (change,) = ran.result["changes"]
    assert change["summary"] == "shape [1, 10, 26, 26] → [1, 10, 30, 30]"
    assert change["explanation"]["suspects"][0]["file"] == "torch/nn/modules/conv.py"


@pytest.mark.parametrize(
    ("case", "causes"),
    [
        ("conv_circular_padding", {EDGE: "_conv_forward", ("1.5.0", "1.5.1"): "padding"}),
        ("multilabel_margin_unbatched", {EDGE: "multilabel_margin_loss"}),
        ("full_int_fill", {("1.5.1", "1.6.0"): "torch.full"}),
    ],
)
def test_a_real_change_and_its_cause(torchbisect, case, causes):
    ran = torchbisect(DATA / f"cases/{case}.py", *RANGE, "--repeat", "2")
    assert ran.edges == list(causes), ran
    for change, name in zip(ran.result["changes"], causes.values(), strict=True):
        cause = change["explanation"]
        if case == "conv_circular_padding":
            suspect = cause["suspects"][0]
            assert suspect["file"] == "torch/nn/modules/conv.py"
            assert name in suspect["function"] + suspect["diff"]
        else:
            assert cause["native"] and name in cause["operation"], cause


def test_as_they_were_pasted(torchbisect):
    files = sorted(DATA.glob("pasted/[!.]*"))
    ran = torchbisect("triage", *files, *ENDS, "--device", "cpu", "--no-explain", "--out", "out")
    assert ran.code == 0, ran
    edges = {}
    for saved in torchbisect.folder.glob("out/*.json"):
        changes = json.loads(saved.read_bytes())["changes"]
        edges[saved.stem] = [(change["before"], change["after"]) for change in changes]
    assert edges == {file.stem: [EDGE] for file in files}, ran


def test_noisy_output_adds_no_change_to_the_range(torchbisect):
    assert torchbisect(DATA / "pasted/noisy_output.py", *RANGE, "--no-explain").edges == [EDGE]


def test_installed_from_a_wheel(tmp_path):
    def run(*command):
        return subprocess.check_output(command, cwd=tmp_path, text=True, encoding="utf-8")

    run(find_uv_bin(), "build", "--wheel", "--out-dir", ".", DATA.parents[1])
    run(find_uv_bin(), "venv", "--python", sys.executable, "tool")
    run(find_uv_bin(), "pip", "install", "--python", "tool", *tmp_path.glob("*.whl"))
    tool = tmp_path / "tool/bin/torchbisect"
    run(tool, "new", "circular_padding")
    cache = os.environ.get("TORCHBISECT_CACHE_DIR", "cache")
    assert "1.4.0 → 1.5.0" in run(tool, "circular_padding.py", *ENDS, "--cache-dir", cache)
    assert (tmp_path / "circular_padding-bisect.html").exists()
