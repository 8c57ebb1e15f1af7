import os
from dataclasses import replace

import pytest

from support import posix, torch
from support.bench import skipped
from torchbisect.envs.catalog import WorkloadNeeds
from torchbisect.envs.machines import Gpu, planned_machine, this_machine
from torchbisect.envs.sources import WheelSources
from torchbisect.model.skips import Skipped
from torchbisect.report.skips import skip_text

BUILDS = {
    "1.7.1": ("cpu", "cu101", "cu110"),
    "1.13.1": ("cpu", "cu116", "cu117", "rocm5.2"),
    "2.0.1": ("cpu", "cu117", "cu118"),
    "2.4.0": ("cpu", "cu118", "cu121", "cu124"),
    "2.7.0": ("cpu", "cu118", "cu126", "cu128"),
    "2.9.0": ("cpu", "cu126", "cu128", "cu130"),
    "2.9.1": ("cpu",),
}


@pytest.fixture
def choose(bench, index, monkeypatch):
    """The flavour, or why there is none."""
    monkeypatch.setenv("TORCHBISECT_PYTORCH_INDEX", index.pytorch)
    bench.sources = WheelSources(index=index.url)
    for version, flavours in BUILDS.items():
        for flavour in flavours:
            index.add(torch(f"{version}+{flavour}", tag="cp38-cp38-linux_x86_64"), folder=flavour)

    def choose(version, gpu, held=None, **target):
        machine = replace(planned_machine("linux-x86_64"), planned=False, gpu=gpu)
        catalog = bench.catalog(device="cuda", machine=machine, **target)
        try:
            return catalog.candidate(version, WorkloadNeeds(), held).flavour
        except Skipped as problem:
            return skip_text(problem.skip)

    return choose


@pytest.mark.parametrize(
    ("version", "driver", "capability", "expected"),
    [
        ("2.0.1", 580, 80, "cu118"),
        ("2.4.0", 580, 80, "cu118"),
        ("1.7.1", 580, 86, "cu110"),
        ("1.7.1", 440, None, "cu101"),
        ("2.7.0", 580, 120, "cu128"),
        ("2.9.0", 535, 61, "cu126"),
        ("1.13.1", 580, 90, "cu116 has no code for this GPU (sm_90); cu117 has no code"),
        ("2.9.0", 470, 80, "cu126 needs driver 525.60.13, and this one is 470; cu128"),
        ("2.9.1", 580, 80, "no CUDA build"),
    ],
)
def test_the_build_suits_the_driver_and_the_gpu(choose, version, driver, capability, expected):
    assert choose(version, Gpu((driver,), capability)).startswith(expected)


def test_a_flavour_is_held_where_it_can_be_and_a_variant_always(choose):
    gpu = Gpu((580,), 80)
    assert choose("2.7.0", gpu, {"build": "cu126"}) == "cu126"
    assert choose("2.4.0", gpu, {"build": "cu126"}) == "cu118"
    assert choose("2.4.0", gpu, variant="cu124") == "cu124"
    assert choose("2.4.0", Gpu((470,), 80), variant="cu124").startswith("cu124 needs driver")


@pytest.mark.parametrize(
    ("version", "macos", "said"),
    [
        ("1.11.0", (15, 1), "MPS arrived in 1.12"),
        ("1.12.0", (12, 2), "needs macOS 12.3"),
        ("2.5.0", (12, 7), "needs macOS 13"),
        ("2.9.0", (13, 6), "needs macOS 14"),
    ],
)
def test_mps_needs_a_release_and_a_system_that_have_it(bench, index, version, macos, said):
    index.add(torch(version, tag="cp38-none-macosx_11_0_arm64"))
    mac = replace(planned_machine("macos-arm64"), macos=macos)
    assert bench.candidate(version, machine=mac).flavour == "cpu"
    with skipped(said):
        bench.candidate(version, machine=mac, device="mps")


@posix
@pytest.mark.parametrize(
    ("program", "visible", "expected"),
    [
        ("echo 535.104.05, 6.1; echo 535.104.05, 9.0", "0", Gpu((535, 104, 5), 90)),
        ("echo 535.1, 6.1; echo 535.1, 9.0", "1,0", Gpu((535, 1), 61)),
        ("echo 535.1, 6.1; echo 535.1, 9.0", "0 PCI_BUS_ID", Gpu((535, 1), 61)),
        ("echo 535.1, 6.1", "1", None),
        ('case "$*" in *=GPU-a) echo 580.1, 12.0;; *) exit 6;; esac', "GPU-a", Gpu((580, 1), 120)),
        ('case "$*" in *compute_cap*) exit 2;; *) echo 470.57;; esac', "0", Gpu((470, 57), None)),
        ("echo '550.1, [N/A]'", "0", Gpu((550, 1), None)),
        ("echo No devices were found; exit 6", "0", None),
        ("echo 535.1, 8.6", "", None),
    ],
)
def test_the_gpu_is_read_from_nvidia_smi(tmp_path, monkeypatch, program, visible, expected):
    (tmp_path / "nvidia-smi").write_text(f"#!/bin/sh\n{program}\n")
    (tmp_path / "nvidia-smi").chmod(0o755)
    monkeypatch.setenv("PATH", str(tmp_path), prepend=os.pathsep)
    visible, _, order = visible.partition(" ")
    monkeypatch.setenv("CUDA_DEVICE_ORDER", order or "FASTEST_FIRST")
    monkeypatch.setenv("CUDA_VISIBLE_DEVICES", visible)
    machine = this_machine(with_gpu=True)
    assert (machine.gpu, machine.has("cuda")) == (expected, expected is not None)
