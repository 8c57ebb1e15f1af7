"""PyTorch's own index, as a stand-in lays it out. The configured index is the same server's."""

import platform
from dataclasses import replace
from itertools import pairwise

import pytest
from packaging.requirements import Requirement

from support import torch, wheel
from support.bench import skipped
from torchbisect.envs.catalog import WorkloadNeeds
from torchbisect.envs.index import Index
from torchbisect.envs.sources import PYPI, WheelSources
from torchbisect.envs.torch import COMPANIONS, companion_constraint
from torchbisect.model.errors import MachineError


@pytest.fixture(autouse=True)
def _own_index(bench, index, monkeypatch):
    monkeypatch.setenv("TORCHBISECT_PYTORCH_INDEX", index.pytorch)
    bench.sources = WheelSources(index=index.url)
    index.add(torch("2.4.0"), uploaded="2024-07-24")
    index.add(torch("2.4.0+cpu"), folder="cpu", uploaded="2026-04-01")
    index.add(torch("2.4.0+cu121"), folder="cu121")


def chosen(bench, version="2.4.0", **target):
    return bench.candidate(version, **target).wheel


def test_its_cpu_build_is_preferred_and_dated_by_the_other_index(bench, index):
    assert chosen(bench).source == f"{index.pytorch}/cpu"
    assert bench.candidate("2.4.0").date == "2024-08-07"
    assert bench.catalog().notes == []


def test_a_variant_is_read_from_its_folder(bench):
    assert "+cu121" in chosen(bench, variant="cu121").filename


def test_wheels_at_its_root_belong_to_no_flavour(bench, index):
    index.add(torch("1.13.1"), folder="")
    index.add(torch("1.13.1"))
    assert chosen(bench, "1.13.1").source == index.url


def test_an_untagged_wheel_has_the_flavour_of_its_folder(bench, index):
    index.add(torch("1.1.0"), folder="cpu")
    assert bench.candidate("1.1.0").flavour == "cpu"


def test_a_named_index_is_the_only_source(bench, index):
    bench.sources = replace(bench.sources, named=True)
    assert chosen(bench).source == index.url
    assert index.requests == ["GET /simple/torch/"]


@pytest.mark.parametrize("fault", ["unreachable", "stall", 403, 503, "wheels"])
def test_without_it_one_line_names_the_other_index(bench, index, monkeypatch, unreachable, fault):
    monkeypatch.setattr("torchbisect.envs.index._QUICK_SECONDS", 0.2)
    if fault == "unreachable":
        monkeypatch.setenv("TORCHBISECT_PYTORCH_INDEX", unreachable)
    elif fault == "wheels":
        index.fail(r"/whl/.*\.whl$", 403)
    else:
        index.fail("/whl/", fault)
    catalog = bench.catalog()
    (note,) = catalog.notes
    assert "can't be reached" in note and f"using {index.url} instead" in note
    assert catalog.candidate("2.4.0", WorkloadNeeds()).wheel.source == index.url


def test_one_refused_host_is_noticed_among_several(bench, index, unreachable):
    old, new = torch("2.3.0+cpu"), torch("2.4.0+cpu")
    index.add(old, folder="cpu")
    links = {f"/whl/cpu/{old.filename}": old, f"{unreachable}/{new.filename}": new}
    page = "".join(f'<a href="{url}">{one.filename}</a>' for url, one in links.items())
    index.static["/whl/cpu/torch/"] = page.encode()
    assert chosen(bench).source == index.url


def test_wheels_that_are_refused_after_the_page_was_read_are_not_skipped(bench, index):
    index.add(torch("2.3.0+cpu"), folder="cpu")
    candidate = bench.candidate("2.4.0")
    index.fail(r"/whl/.*\.whl$", 403)
    with pytest.raises(MachineError, match="--index pypi"):
        bench.run(candidate)


def test_a_mirror_named_by_its_root_works_offline_too(bench, index, monkeypatch):
    monkeypatch.setenv("TORCHBISECT_PYTORCH_INDEX", index.base)
    online = chosen(bench)
    bench.sources = replace(bench.sources, offline=True)
    assert chosen(bench) == online
    assert "+cpu" in online.filename


def test_torchvision_comes_from_beside_torch_even_behind_a_password(bench, index, monkeypatch):
    for vision, needs in (("0.19.0", "2.4.0"), ("0.20.0", "2.5.0")):
        index.add(wheel("torchvision", f"{vision}+cpu", requires=[f"torch=={needs}"]), folder="cpu")
    index.password = "me:secret"
    monkeypatch.setenv("TORCHBISECT_PYTORCH_INDEX", index.pytorch.replace("//", "//me:secret@"))
    other = index.url.replace("127.0.0.1", "me:secret@localhost")
    bench.sources = WheelSources(index=other)
    packages = bench.install("2.4.0", "torchvision").packages
    assert packages == {"torch": "2.4.0+cpu", "torchvision": "0.19.0+cpu"}
    files = [path for path in bench.cache.root.rglob("*") if path.is_file()]
    assert [file for file in files if b"me:secret" in file.read_bytes()] == []


def test_a_nightly_takes_what_is_built_with_it_from_the_pages_that_exist(bench, index):
    version = "2.5.0.dev20240801"
    nightly = torch(f"{version}+cu121", requires=["pytorch-triton==3.0+abc"])
    index.add(nightly, wheel("pytorch-triton", "3.0+abc"), folder="nightly/cu121", hashed=False)
    assert bench.catalog(variant="cu121").versions(None, None) == ["2.4.0"]
    env = bench.install(version, variant="cu121", nightly=True)
    assert env.packages["pytorch-triton"] == "3.0+abc"


def test_companions_that_accept_any_torch_are_still_those_built_for_it(bench, index):
    index.add(
        *(wheel("torchaudio", f"{v}+cpu") for v in ("2.4.0", "2.4.1", "2.11.0")), folder="cpu"
    )
    index.add(wheel("torchvision", "0.14.1", requires=["torch"]), folder="")
    index.add(wheel("torchvision", "0.19.0+cpu"), wheel("torchvision", "0.20.0+cpu"), folder="cpu")
    index.add(wheel("timm", "1.0", requires=["torchvision"]), uploaded="2024-01-01")
    packages = bench.install("2.4.0", "timm", "torchaudio>=2").packages
    assert (packages["torchvision"], packages["torchaudio"]) == ("0.19.0+cpu", "2.4.0+cpu")


@pytest.mark.skipif(platform.machine() not in ("x86_64", "AMD64"), reason="others have no tag")
def test_another_builds_companion_does_not_stand_in(bench, index):
    index.add(wheel("torchvision", "0.18.0+cpu"), folder="cpu")
    index.add(wheel("torchvision", "0.19.0", requires=["torch==2.4.0"]), uploaded="2024-07-24")
    with skipped("no torchvision matches it"):
        bench.install("2.4.0", "torchvision")


@pytest.mark.parametrize(("needs", "day"), [(0, "20240731"), (1, "20240801")])
def test_a_nightly_gets_the_companion_of_its_night(bench, index, needs, day):
    days = ["20240730", "20240731", "20240801", "20240802"]
    index.add(torch("2.5.0.dev20240731+cpu"), folder="nightly/cpu")
    for before, built in pairwise(days):
        requires = [f"torch==2.5.0.dev{before}"] if needs else []
        nightly = wheel("torchaudio", f"2.4.0.dev{built}+cpu", requires=requires)
        index.add(nightly, folder="nightly/cpu")
    index.add(wheel("torchaudio", "2.11.0"))
    env = bench.install("2.5.0.dev20240731", "torchaudio", nightly=True)
    assert env.packages["torchaudio"] == f"2.4.0.dev{day}+cpu"


@pytest.mark.parametrize(
    ("variant", "triton"), [("rocm6.4", "pytorch-triton-rocm"), ("xpu", "triton-xpu")]
)
def test_rocm_and_xpu_builds_get_their_own_triton(bench, index, variant, triton):
    built = torch(f"2.4.0+{variant}", requires=[f"{triton}==3.0"])
    index.add(built, wheel(triton, "3.0"), folder=variant)
    assert bench.install("2.4.0", variant=variant).packages[triton] == "3.0"


@pytest.mark.wheels
def test_each_companion_that_is_asked_for_was_published_with_its_torch(tmp_path):
    index = Index(WheelSources(index=PYPI), tmp_path, fresh=True)
    releases = {one.parsed.version for one in index.wheels("torch")}
    for name in COMPANIONS:
        published = {one.parsed.version for one in index.wheels(name)}
        for version in (one for one in releases if one.release >= (1, 2)):
            wanted = Requirement(companion_constraint(name, version, same_tag=False))
            assert list(wanted.specifier.filter(published)), (version, wanted)
