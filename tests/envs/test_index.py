import hashlib
from dataclasses import replace

import pytest

from support import torch, wheel
from torchbisect.cli.commands.resources import Resources
from torchbisect.envs.index import Index
from torchbisect.envs.machines import this_machine
from torchbisect.envs.sources import WheelSources, find_sources
from torchbisect.model.errors import InputError, MachineError
from torchbisect.options import Options

ONE = torch("1.4.0")


@pytest.fixture
def read(tmp_path, index):
    index.add(ONE)

    def read(fresh=True, project="torch", **changes):
        sources = replace(WheelSources(index=index.url), **changes)
        return Index(sources, tmp_path, fresh=fresh).wheels(project)

    return read


@pytest.mark.parametrize("json", [True, False])
def test_both_kinds_of_page_say_the_same(read, index, json):
    made = wheel("lib", "1.0+cpu", requires_python=">=3.8")
    index.add(made, uploaded="2020-01-15", yanked=True)
    index.json = json
    (found,) = read(project="lib")
    assert (found.filename, found.uploaded, found.yanked) == (made.filename, "2020-01-15", True)
    assert found.url.startswith(f"{index.base}/files/lib-1.0%2Bcpu-")
    assert (found.sha256, found.requires_python) == (hashlib.sha256(made.data).hexdigest(), ">=3.8")
    assert found.size == (len(made.data) if json else None)


def test_a_recent_page_is_reused_unless_a_fresh_one_is_wanted(read, index):
    read()
    index.add(torch("1.5.0"))
    assert [len(read(fresh=False)), len(read(offline=True)), len(read())] == [1, 1, 2]


def test_a_missing_project_is_remembered_for_offline_use_only(read, index):
    assert read(project="lib") == read(project="lib", offline=True) == []
    index.add(wheel("lib", "1.0"))
    assert len(read(project="lib", fresh=False)) == 1


def test_a_damaged_saved_page_is_read_again(read, tmp_path):
    before = read()
    for saved in filter(lambda path: path.is_file(), tmp_path.iterdir()):
        saved.write_text("[{")
    assert read(fresh=False) == before


def test_offline_asks_nothing(read, index):
    with pytest.raises(MachineError, match="without --offline"):
        read(offline=True)
    assert not index.requests


@pytest.mark.parametrize("fault", [429, 503, "drop", "cut", "short"])
def test_a_passing_fault_is_retried(read, index, fault):
    index.fail("/simple/", fault, times=1)
    assert [found.filename for found in read()] == [ONE.filename]


@pytest.mark.parametrize(
    ("fault", "said"), [(503, "HTTP 503"), ("cut", "Incomplete"), ("short", ""), (401, "HTTP 401")]
)
def test_a_lasting_fault_is_given_up_on(read, index, fault, said):
    index.fail("/simple/", fault)
    with pytest.raises(MachineError, match=f"Could not read {index.url}: {said}"):
        read()
    assert len(index.requests) <= 4


def test_an_index_that_drips_is_given_up_on(read, index, monkeypatch):
    monkeypatch.setattr("torchbisect.envs.index._SECONDS", 0.5)
    index.fail("/simple/", "drip")
    with pytest.raises(MachineError, match="took too long"):
        read()


def test_credentials_are_used_and_kept_nowhere(read, index):
    index.password = "me:secret"
    (found,) = read(index=index.url.replace("//", "//me:secret@"))
    assert "secret" not in repr(found)
    with pytest.raises(MachineError) as failure:
        read(index=index.url.replace("//", "//me:secret2@"))
    assert "secret" not in str(failure.value)


def test_a_wheels_address_keeps_its_signature(read, index):
    index.static["/simple/torch/"] = f'<a href="/x.whl?sig=abc">{ONE.filename}</a>'.encode()
    assert read()[0].url == f"{index.base}/x.whl?sig=abc"


def test_a_proxy_is_used(read, index, unreachable):
    index.static[f"{unreachable}/torch/"] = f'<a href="x.whl">{ONE.filename}</a>'.encode()
    (found,) = read(index=unreachable, proxy=index.base)
    assert found.url == f"{unreachable}/torch/x.whl"


def test_an_index_can_be_a_folder(read, tmp_path):
    page = ONE.save(tmp_path / "simple" / "torch").with_name("index.html")
    page.write_text(f'<a href="{ONE.filename}">{ONE.filename}</a>')
    (found,) = read(index=find_sources(str(tmp_path / "simple"), (), False).index, offline=True)
    assert found.url == page.resolve().with_name(ONE.filename).as_uri()


@pytest.mark.parametrize("name", ["", " ", ".", "../simple", "a/b", "a?b"])
def test_what_is_no_packages_name_is_refused_before_any_request(bench, index, name):
    options = Options(package=name, index=index.url, cache_dir=str(bench.cache.root.parent))
    with Resources(options, bench) as resources, pytest.raises(InputError, match="not the name"):
        resources.releases(options, this_machine(with_gpu=False), "cpu")
    with pytest.raises(InputError, match="not the name"):
        Index(bench.sources, bench.cache.pages, fresh=True).page(index.url, name)
    assert not index.requests
