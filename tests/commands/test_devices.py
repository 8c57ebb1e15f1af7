import os

import pytest

from support import posix, torch
from support.history import QUICK

POOL = """
def pool(x):
    if x.device == "cuda":
        raise RuntimeError({!r})
    return x
"""


@pytest.fixture
def gpu(tmp_path):
    """Variables under which a stand-in nvidia-smi answers."""
    program = tmp_path / "bin" / "nvidia-smi"
    program.parent.mkdir()
    program.write_text("#!/bin/sh\necho '580.65.06, 8.6'\n")
    program.chmod(0o755)
    return {
        "PATH": f"{program.parent}{os.pathsep}{os.environ['PATH']}",
        "CUDA_VISIBLE_DEVICES": None,
    }


@posix
def test_a_grid_of_releases_and_devices(torchbisect, index, gpu):
    index.add(
        torch("1.0.0", POOL.format("unused")),
        torch("1.1.0", POOL.format("stride should not be zero"), devices=["cuda"]),
        torch("1.2.0", POOL.format("sizes must be divisible"), devices=["cuda"]),
    )
    script = torchbisect.write("import torch\ntorch.pool(torch.ones(2))")
    options = "--device", "cpu", "--device", "cuda", *QUICK
    ran = torchbisect(script, "--from", "1.0", *options, env=gpu)
    assert ran.stdout.startswith("Fails on cuda only. Changed in torch 1.2.0 on cuda"), ran
    grid = {(mark["version"], mark["device"]): mark["state"] for mark in ran.result["releases"]}
    assert list(grid.values()) == ["run", "inferred", "run", "skipped", "run", "run"]
    assert [change["device"] for change in ran.result["changes"]] == ["cuda"]
    ran = torchbisect(script, "--from", "1.1", "--expect-error", "stride", *options, env=gpu)
    assert ran.stdout.startswith("Fails on cuda only."), ran


@posix
def test_sums_that_vary_on_a_gpu_are_noise(torchbisect, index, gpu):
    atomic = "def total(x):\n    return x.sum() * (1 + random.SystemRandom().gauss(0, 1e-3))\n"
    index.add(*(torch(version, atomic, devices=["cuda"]) for version in ("1.0.0", "1.1.0")))
    script = torchbisect.write("import torch\nprint(torch.total(torch.ones(900, device='cuda')))")
    assert torchbisect(script, "--from", "1.0", "--repeat", "6", env=gpu).code == 1


@posix
@pytest.mark.parametrize(("scale", "edges"), [(1, []), (2, [("1.0.0", "1.1.0")])])
def test_last_digits_that_vary_on_a_gpu_neither_make_a_change_nor_hide_one(
    torchbisect, index, gpu, scale, edges
):
    # The first runs of each release agree with each other, and differ from the other's.
    total = "def total(): return {} * 450.25 + 3e-5 * {}[int(os.environ['PYTHONHASHSEED']) % 4]"
    index.add(
        torch("1.0.0", total.format(1, [0, 0, 0, 1]), devices=["cuda"]),
        torch("1.1.0", total.format(scale, [2, 2, 2, 1]), devices=["cuda"]),
    )
    script = torchbisect.write("import torch\ntorch.ones(1).cuda()\nprint('sum', torch.total())")
    ran = torchbisect(script, "--from", "1.0", "--repeat", "6", "--no-explain", env=gpu)
    assert (ran.code, ran.edges) == (0 if edges else 1, edges), ran


@posix
def test_the_gpu_may_be_chosen_with_env(torchbisect, index, gpu):
    index.add(torch("1.0.0"), torch("1.1.0"))
    script = torchbisect.write("import torch\ntorch.ones(1).cuda()")
    ran = torchbisect(script, "--from", "1.0", "--env", "CUDA_VISIBLE_DEVICES=1", *QUICK, env=gpu)
    assert ran.code == 3 and "choose one with --device" in ran.stdout, ran


@posix
@pytest.mark.parametrize(
    ("fails", "line", "words"),
    [
        ("True", 3, "is launched on line 3, in `synchronize`. Its error surfaces only on line 5."),
        ("'CUDA_LAUNCH_BLOCKING' not in os.environ", None, ""),
    ],
    ids=["bad index", "race"],
)
def test_a_failed_kernel_is_explained_at_its_launch(torchbisect, index, gpu, fails, line, words):
    gather = "def gather(x):\n    cuda.launch(fails={})\n    return x\n"
    index.add(
        torch("1.0.0", gather.format(False), devices=["cuda"]),
        torch("1.1.0", gather.format(fails), devices=["cuda"]),
    )
    script = torchbisect.write(
        "import torch\nx = torch.ones(2, device='cuda')\ny = torch.gather(x)\n"
        "z = y.sum()\nprint(z.item())"
    )
    ran = torchbisect(script, "--from", "1.0", "--repeat", "1", env=gpu)
    cause = ran.result["changes"][0]["explanation"]
    assert (cause.get("line"), cause["suspects"][0]["function"]) == (line, "gather"), ran
    assert words in cause["summary"]
    assert cause["proved"] and not cause.get("problem")


def test_cuda_code_moves_to_the_cpu(torchbisect, index):
    index.add(torch("1.0.0", "SIZE = 1"), torch("1.1.0", "SIZE = 2"))
    script = torchbisect.write("import torch\ntorch.ones(torch.SIZE, device='cuda').cuda()")
    ran = torchbisect(script, "--from", "1.0", "--device", "cpu", *QUICK)
    assert ran.edges == [("1.0.0", "1.1.0")], ran
    assert "cuda" not in ran.result["script"]["source"]
    assert ran.result["script"]["repairs"] == ["Moved the script from cuda to cpu."]
