"""No word in an error decides that a release is skipped, a disk is full or a device is needed."""

import shutil

import pytest

from support import torch
from support.history import QUICK
from torchbisect.model.errors import MachineError
from torchbisect.model.skips import Reason

LIBRARY = """
def fail(error):
    raise error

def compile(message):
    raise RuntimeError(message)
"""


@pytest.fixture
def run(bench, index):
    index.add(torch("1.0.0", LIBRARY))
    return lambda code: bench.run("1.0.0", f"import torch\n{code}")


def test_an_error_is_behaviour_whatever_it_says(run):
    words = (
        "not supported on Python 3; No space left on device; No working C++ compiler;"
        " Torch not compiled with CUDA enabled; no kernel image is available"
    )
    ran = run(f"torch.fail(ValueError({words!r}))")
    assert (ran.status, ran.skip, ran.omission) == ("raised", None, None)


def test_only_the_compiler_itself_can_refuse_the_machine(run):
    ran = run("torch.compile('Dynamo is not supported on Python 3.12+')")
    assert ran.skip.reason is Reason.COMPILE_UNSUPPORTED


def test_a_disk_is_full_only_if_it_measures_so(run, monkeypatch):
    code, usage = "torch.fail(OSError(28, 'No space left on device'))", shutil.disk_usage(".")
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**11))
    assert run(code).status == "raised"
    monkeypatch.setattr(shutil, "disk_usage", lambda _: usage._replace(free=10**6))
    with pytest.raises(MachineError, match="filled up"):
        run(code)


GUARDED = """
import sys, torch
def work(name):
    try:
        print(torch.ones(2).to(name).sum())
    except RuntimeError as error:
        print({})
if len(sys.argv) < 2:
    work("".join(["cu", "da"]))
print(torch.SIZE)
"""


@pytest.mark.parametrize(
    ("source", "code"),
    [
        (GUARDED.format("'no CUDA'").replace("torch.SIZE", ""), 3),
        (GUARDED.format("error"), 3),
        ("import torch\nif torch.SIZE:\n    torch.ones(1).cuda()", 3),
        (GUARDED.format("'staying on the CPU'"), 0),
        ("import torch\ntorch.warm_up()", 0),
    ],
    ids=["caught", "printed", "uncaught", "another change", "the release asks"],
)
def test_a_refused_device_is_never_no_change(torchbisect, index, source, code):
    index.add(
        torch("1.0.0", "SIZE = 1\ndef warm_up(): pass"),
        torch("1.1.0", "SIZE = 2\ndef warm_up(): ones(1).cuda()"),
    )
    ran = torchbisect(torchbisect.write(source), "--from", "1.0", *QUICK)
    assert ran.code == code, ran
    assert ("choose one with --device" in ran.stdout) == (code == 3)


def test_a_refusal_is_seen_in_a_module_but_not_in_a_library_that_only_looks(bench, index):
    tries = "import torch\ntry: torch.ones(1, 'cuda')\nexcept Exception: pass"
    files = {
        "torch/__init__.py": "from . import cuda\n"
        "def ones(size, device):\n    return device == 'cpu' or cuda._lazy_init()",
        "torch/cuda.py": "def _lazy_init():\n    raise AssertionError('built without it')",
        "library.py": tries,
    }
    index.add(torch("1.0.0", files=files))
    (bench.folder / "helper.py").write_text(tries)
    assert bench.run("1.0.0", "import helper").omission.kind == "device"
    assert bench.run("1.0.0", "import library").omission is None
