import os
import platform
import sys

import pytest

from support import posix, sandboxed
from torchbisect.envs.machines import this_machine
from torchbisect.report.skips import skip_text

HAS = {
    "cuda": lambda: this_machine(with_gpu=True).has("cuda"),
    # GitHub's Macs are virtual machines, in which MPS can't allocate memory.
    "mps": lambda: (sys.platform, platform.machine(), os.getenv("CI")) == ("darwin", "arm64", None),
}


@pytest.mark.parametrize("device", HAS)
def test_a_release_that_cannot_use_the_device_is_skipped_and_never_run(bench, device):
    seen = bench.run("2.0.0", "print('ran')", device=device)
    assert (seen.status, seen.stdout) == ("skipped", "")
    assert skip_text(seen.skip).startswith(f"a tiny kernel on {device} fails: RuntimeError")


def test_a_script_that_names_no_device_gets_it_as_the_default(bench, monkeypatch):
    monkeypatch.setenv("PYTORCH_ENABLE_MPS_FALLBACK", "1")
    source = "import torch\nprint(torch.ones(1).device)"
    seen = bench.run("2.3.0", source, device="mps", default_device=True)
    assert seen.stdout == "mps\n"
    assert seen.setting.variables["PYTORCH_ENABLE_MPS_FALLBACK"] == "1"


def test_gpus_are_hidden_from_a_run_on_the_cpu_only(bench, monkeypatch):
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", "1")
    source = "import os\nprint(os.environ['CUDA_VISIBLE_DEVICES'])"
    assert bench.run("2.3.0", source, device="cuda").stdout == "1\n"
    assert bench.run("2.3.0", source).stdout in ("\n", "-1\n")


def test_a_run_on_the_cpu_stays_off_mps(bench):
    source = """
        import torch
        print(torch.backends.mps.is_available(), torch.accelerator.is_available(), torch.has_mps)
    """
    assert bench.run("2.3.0", source).stdout == "False False False\n"
    assert bench.run("2.3.0", source, device="mps").stdout == "True True True\n"


def test_memory_is_the_gpus_even_if_the_script_resets_its_peak(bench):
    source = "import torch\ntorch.cuda.allocate(10**9)\ntorch.cuda.reset_peak_memory_stats()"
    assert bench.run("2.3.0", source, device="cuda", metric="memory").cost == 10**9 + 4


def test_time_waits_for_the_kernels_and_starts_with_the_context_made(bench):
    source = "import torch\nprint(torch.cuda.max_memory_allocated() > 0)\ntorch.cuda.launch(0.5)"
    run = bench.run("2.3.0", source, device="cuda", metric="time")
    assert (run.stdout, run.cost >= 0.5) == ("True\n", True)


@posix
@pytest.mark.parametrize("sandbox", [False, pytest.param(True, marks=sandboxed)])
def test_a_socket_fits_in_the_temporary_folder_under_a_long_one(
    bench, tmp_path, monkeypatch, sandbox
):
    (long := tmp_path / ("T" * 60)).mkdir()
    monkeypatch.setattr("torchbisect.model.scratch.folder", lambda: long)
    source = """
        import os, socket, tempfile, torch
        path = os.path.join(tempfile.mkdtemp(prefix="pymp-"), "listener-12345678")
        socket.socket(socket.AF_UNIX).bind(path)
        open(path + ".txt", "w").close()
        print(len(path) < 104, tempfile.gettempdir())
    """
    for seed in range(3):
        run = bench.run("2.3.0", source, sandbox=sandbox, seed=seed)
        assert (run.stdout, run.escaped) == ("True <run>/tmp\n", []), run.error


@pytest.mark.wheels
@pytest.mark.parametrize("sandbox", ["--no-sandbox", "--sandbox"])
@pytest.mark.parametrize("device", HAS)
def test_on_a_real_device(torchbisect, device, sandbox):
    if not HAS[device]() or (sandbox == "--sandbox" and sys.platform == "win32"):
        pytest.skip(f"needs a real {device} device")
    script = torchbisect.write("import torch\nprint((torch.ones(2) + 1).device.type)")
    ran = torchbisect(script, "--from", "2.7.0", "--to", "2.7.1", "--device", device, sandbox)
    assert ran.code == 1, ran
    probes = ran.result["probes"]
    assert {(probe["status"], probe["stdout"]) for probe in probes} == {("ok", f"{device}\n")}
