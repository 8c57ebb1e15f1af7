"""Whose fault a failed install is."""

import random
from dataclasses import replace

import pytest

from support import torch, wheel
from support.bench import skipped
from torchbisect.model.errors import MachineError

NUMPY = wheel("numpy", "1.0", {"numpy.bin": random.Random(0).randbytes(3000)})


@pytest.fixture(autouse=True)
def _releases(index):
    index.add(torch("1.4.0"), NUMPY)


@pytest.mark.parametrize(
    ("path", "fault"),
    [
        *(("/files/torch", fault) for fault in ("drop", "cut", 429)),
        *(("/files/numpy", fault) for fault in ("cut", "short")),
        *(("/simple/numpy", fault) for fault in ("short", 503)),
    ],
)
def test_a_fault_is_retried_within_bounds_and_is_never_the_releases(bench, index, path, fault):
    candidate = bench.candidate("1.4.0")
    index.fail(f"GET {path}", fault)
    with pytest.raises(MachineError):
        bench.run(candidate)
    assert 3 <= sum(line.startswith(f"GET {path}") for line in index.requests) <= 8
    assert bench.cache.entries() == []
    index.heal()
    index.fail(f"GET {path}", fault, times=2)
    assert bench.install("1.4.0").packages == {"torch": "1.4.0", "numpy": "1.0"}


def test_a_wheel_that_is_served_short_is_tried_again_and_then_skipped(bench, index):
    index.add(torch("1.4.0"), torch("1.5.0"), hashed=False)
    index.fail("GET /files/torch-1.4.0", "short", times=2)
    assert bench.install("1.4.0").intact()
    index.fail("GET /files/torch-1.5.0", "short")
    with skipped("can't be installed"):
        bench.install("1.5.0")


def test_a_wheel_that_was_published_broken_is_skipped(bench, index):
    index.add(replace(torch("1.4.0"), data=b"not a zip"))
    with skipped("can't be installed"):
        bench.install("1.4.0")


def test_a_wheel_that_was_withdrawn_is_skipped(bench, index):
    index.add(torch("1.5.0"))
    index.fail("/files/torch-1.4.0", 403)
    with skipped("403"):
        bench.install("1.4.0")


@pytest.mark.parametrize("name", ["torch", "numpy"])
def test_a_host_that_refuses_every_wheel_is_not_the_releases_fault(bench, index, name):
    index.add(torch("1.5.0"), wheel("numpy", "0.9"))
    index.fail(f"/files/{name}", 403)
    with pytest.raises(MachineError, match=r"does not serve them: HTTP 403.*--index pypi"):
        bench.install("1.4.0")


@pytest.mark.parametrize("name", ["torch", "numpy"])
def test_a_file_with_a_wrong_hash_is_tried_again_and_then_skipped(bench, index, name):
    index.fail(f"GET /files/{name}", "corrupt")
    with skipped(f"a wheel of {name} that does not have the listed hash"):
        bench.install("1.4.0")
    assert sum(line.startswith(f"GET /files/{name}") for line in index.requests) >= 3
    assert bench.cache.entries() == []


@pytest.mark.parametrize("path", ["/simple/numpy", "/files/torch"])
def test_a_server_that_drips_to_uv_is_given_up_on(bench, index, monkeypatch, path):
    monkeypatch.setattr("torchbisect.envs.uv._PATIENCE_SECONDS", 0.4)
    index.fail(path, "drip")
    with pytest.raises(MachineError, match="sends next to nothing"):
        bench.install("1.4.0")


def test_the_size_is_said_even_if_the_index_does_not_give_it(bench, index):
    index.json = False
    index.add(torch("1.4.0", files={"torch/lib.bin": random.Random(0).randbytes(2_000_000)}))
    bench.install("1.4.0")
    assert bench.lines == ["torch 1.4.0: downloading 2 MB, about 8 MB on disk"]
