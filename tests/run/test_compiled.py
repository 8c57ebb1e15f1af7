"""Runs in one release share compiled code, and none of the compiler's decisions."""

import pytest

from support import Server, posix, sandboxed, torch
from support.bench import Bench

pytestmark = posix
COMPILER = """
import getpass, os, pathlib, tempfile

def compile():
    inductor, triton = map(os.getenv, ("TORCHINDUCTOR_CACHE_DIR", "TRITON_CACHE_DIR"))
    default = f"{tempfile.gettempdir()}/torchinductor_{getpass.getuser()}"
    files = {
        "library": f"{inductor}/ab/cabc.main.so",
        "header": f"{default}/precompiled_headers/cabc.h.gch",
        "kernel": f"{triton}/ABC/add.cubin",
        "graph": f"{inductor}/fxgraph/ab/fabc/entry",
        "autograd": f"{inductor}/aotautograd/aabc/entry",
        "configuration": f"{inductor}/ab/abc.best_config",
        "tuning": f"{triton}/ABC/add.autotune.json",
        "weights": f"{inductor}/cabcdef/cabc.so",
    }
    print(*(name for name, file in files.items() if os.path.exists(file)), flush=True)
    for file in map(pathlib.Path, files.values()):
        file.parent.mkdir(parents=True, exist_ok=True)
        file.write_text("compiled")
"""
SCRIPT, SHARED = "import torch\ntorch.compile()\n", "library header kernel\n"


@pytest.fixture(scope="module")
def _compilers(tmp_path_factory):
    server = Server()
    files = {"torch/_inductor/__init__.py": ""}
    server.add(*(torch(version, COMPILER, files=files) for version in ("2.0.0", "2.1.0")))
    yield tmp_path_factory.mktemp("compilers"), server.url
    server.close()


@pytest.fixture
def bench(_compilers):
    bench = Bench(*_compilers)
    yield bench
    bench.runner.close()


@pytest.mark.parametrize("way", ["overlay", "copy", pytest.param("sandbox", marks=sandboxed)])
def test_only_code_is_shared_and_only_within_a_release(bench, monkeypatch, way):
    if way == "copy":
        monkeypatch.setattr("torchbisect.run.overlayfs.mount_plan", lambda _: None)
    versions = "2.0.0", "2.1.0", "2.0.0"
    runs = [bench.run(version, SCRIPT, sandbox=way == "sandbox") for version in versions]
    assert [(run.stdout, run.files) for run in runs] == [("\n", []), ("\n", []), (SHARED, [])]


def test_a_measurement_compiles_everything(bench):
    runs = [bench.run("2.0.0", SCRIPT, metric=metric) for metric in (None, "time", "time", None)]
    assert [run.stdout for run in runs] == ["\n", "\n", "\n", SHARED]


def test_a_run_that_was_cut_short_may_have_left_half_a_file(bench):
    assert bench.run("2.0.0", SCRIPT + "while True: pass", timeout=0.3).status == "timeout"
    assert bench.run("2.0.0", SCRIPT + "import os; os.abort()").status == "crashed"
    assert bench.run("2.0.0", SCRIPT).stdout == "\n"


@sandboxed
def test_a_sandboxed_script_hands_code_to_no_other(bench):
    bench.run("2.0.0", SCRIPT, sandbox=True)
    assert bench.run("2.0.0", SCRIPT).stdout == "\n"
    assert bench.run("2.0.0", SCRIPT, sandbox=True, name="other.py").stdout == "\n"
