"""From a project's files to installed packages, with real uv and indexes on loopback."""

import json
import logging
import subprocess
import sys
import textwrap
from dataclasses import replace
from pathlib import Path

import pytest
from uv import find_uv_bin

from support import HERE, PURE, Server, wheel
from support.builds import save, sdist, sources_of
from support.repositories import GitServer, Repository
from torchbisect.envs.candidate import Candidate
from torchbisect.envs.mixes import Mixes
from torchbisect.envs.sources import find_sources
from torchbisect.model.errors import InputError, MachineError
from torchbisect.workload.project.resolver import Resolver

PYTHON = sys.version_info[:2]
PROJECT = f"[project]\nname = 'app'\nversion = '1'\nrequires-python = '==3.{PYTHON[1]}.*'\n"


@pytest.fixture(autouse=True)
def _configured(tmp_path, monkeypatch, index):
    (tmp_path / "app").mkdir()
    monkeypatch.chdir(tmp_path / "app")
    monkeypatch.setenv("UV_DEFAULT_INDEX", index.url)
    monkeypatch.setenv("TORCHBISECT_PYTORCH_INDEX", index.pytorch)


@pytest.fixture
def resolver(bench):
    def opened(project=None, python=PYTHON):
        sources = find_sources(None, (), False)
        return Resolver(
            bench.cache, sources, bench, project=project, requirements=(), python=python
        )

    return opened


@pytest.fixture
def pin(resolver):
    """Pins each side. A date stands for the project's requirements."""

    def pinned(*sides, **options):
        opened = resolver(**options)
        states = [opened.read(side) for side in sides]
        own = opened.own()[0]
        return opened.pin([replace(one, declared=own) if one.day else one for one in states])

    return pinned


@pytest.fixture
def installed(bench):
    def install(side):
        candidate = Candidate(
            pythons=(side.python,),
            sources=side.sources,
            requirements=tuple(one.requirement(name) for name, one in side.pins.items()),
            sdists=tuple(side.sdists),
            complete=True,
        )
        with bench.runner.environment(candidate) as env:
            return env.packages

    return install


@pytest.fixture
def flavours(index):
    for version, day in (("2.6.0", "2025-01-29"), ("2.8.0", "2025-08-06")):
        index.add(wheel("torch", version), uploaded=day)
        for flavour in ("cpu", "cu124" if version == "2.6.0" else "cu128"):
            index.add(wheel("torch", f"{version}+{flavour}"), folder=flavour, uploaded="2026-04-01")
    index.add(wheel("lib", "1.0"), uploaded="2020-01-01")


@pytest.fixture
def private():
    server = Server()
    server.add(wheel("secret", "1.0", {"ours.py": ""}))
    server.password = "me:p@ss"
    yield server
    server.close()


def write(name, text):
    Path(name).parent.mkdir(parents=True, exist_ok=True)
    Path(name).write_text(textwrap.dedent(text), encoding="utf-8")
    return name


def versions(side):
    return {name: one.version for name, one in side.pins.items()}


def lock(monkeypatch):
    with monkeypatch.context() as patch:
        patch.delenv("UV_NO_CONFIG")
        subprocess.run([find_uv_bin(), "lock", "-qn", "-p", sys.executable], check=True)
    return "uv.lock"


def explicit(name, url):
    return f"[[tool.uv.index]]\nname = '{name}'\nurl = '{url}'\nexplicit = true\n"


def test_a_git_dependency_that_must_be_built_from_a_subdirectory(
    pin, installed, tmp_path, monkeypatch
):
    repository = Repository(tmp_path / "origin")
    save(sources_of(wheel("tool", "0.1")), repository.folder / "python")
    repository.git("add", ".")
    repository.commit("Start", {"README": ""})
    server = GitServer(repository)
    try:
        source = f"tool = {{ git = '{server.url}', subdirectory = 'python' }}"
        write("pyproject.toml", f"{PROJECT}dependencies = ['tool']\n[tool.uv.sources]\n{source}")
        bare = write("bare.txt", f"git+{server.url}#subdirectory=python")
        sides = pin(lock(monkeypatch), bare, "today", project=".")
        assert sides[0].pins == sides[1].pins == sides[2].pins
        assert installed(sides[0]) == {"tool": "0.1"}
    finally:
        server.close()


def test_exclusive_extras_in_a_uv_lock(pin, index, flavours, monkeypatch):
    text = f"""{PROJECT}
        optional-dependencies = {{ cpu = ["torch"], cu128 = ["torch"], docs = ["lib"] }}
        [tool.uv]
        conflicts = [[{{ extra = "cpu" }}, {{ extra = "cu128" }}]]
        sources.torch = [{{ index = "cpu", extra = "cpu" }}, {{ index = "cu", extra = "cu128" }}]
    """
    indexes = explicit("cpu", f"{index.pytorch}/cpu") + explicit("cu", f"{index.pytorch}/cu128")
    write("pyproject.toml", text + indexes)
    lock(monkeypatch)
    assert versions(*pin("uv.lock", project=".")) == {"torch": "2.8.0+cpu"}
    for side in pin("uv.lock", "pyproject.toml", project=".[cu128]"):
        assert versions(side) == {"torch": "2.8.0+cu128"}
    with pytest.raises(InputError, match=r"cpu.*cu128.* conflict"):
        pin("uv.lock", project=".[cpu,cu128]")


def poetry_package(name, version, more="", source=""):
    legacy = f"[package.source]\ntype = 'legacy'\nurl = '{source}'\n" if source else ""
    return f"[[package]]\nname = '{name}'\nversion = '{version}'\n{more}\n{legacy}"


def test_exclusive_extras_in_a_poetry_lock(pin, index, flavours):
    write("pyproject.toml", PROJECT + "optional-dependencies = { cpu = [], cuda = [] }")
    text = "".join(
        poetry_package(
            "torch",
            f"2.8.0+{flavour}",
            f"""groups = ['main']\nmarkers = 'extra == "{one}" and extra != "{other}"'""",
            f"{index.pytorch}/{flavour}",
        )
        for flavour, one, other in (("cpu", "cpu", "cuda"), ("cu128", "cuda", "cpu"))
    )
    write("poetry.lock", f"{text}[extras]\ncpu = ['torch']\ncuda = ['torch']\n[metadata]\n")
    assert versions(*pin("poetry.lock", project=".")) == {"torch": "2.8.0+cpu"}
    assert versions(*pin("poetry.lock", project=".[cuda]")) == {"torch": "2.8.0+cu128"}


@pytest.mark.parametrize(
    ("old", "new", "expected"),
    [
        ("-i {}/cu124\ntorch==2.6.0", "-i {}/cu128\ntorch==2.8.0", ["2.6.0+cu124", "2.8.0+cu128"]),
        ("torch==2.6.0", "--extra-index-url {}/cpu\ntorch==2.6.0", ["2.6.0", "2.6.0+cpu"]),
    ],
)
def test_each_side_keeps_its_indexes_also_in_a_mix(
    pin, installed, index, flavours, old, new, expected
):
    write("old.txt", old.format(index.pytorch) + "\nlib")
    write("requirements.txt", new.format(index.pytorch) + "\nlib")
    mixes = Mixes(*pin("old.txt", "requirements.txt", project="."), lambda *_: True)
    found = [installed(mixes.pinned(frozenset(moved))) for moved in ((), ["torch"])]
    assert found == [{"torch": version, "lib": "1.0"} for version in expected]


def test_a_date_holds_for_an_explicit_index(pin, index, flavours):
    text = "dependencies = ['torch']\n[tool.uv]\nsources.torch.index = 'cpu'\n"
    write("pyproject.toml", PROJECT + text + explicit("cpu", f"{index.pytorch}/cpu"))
    sides = pin("2025-03-01", "today", project=".")
    assert [*map(versions, sides)] == [{"torch": "2.6.0+cpu"}, {"torch": "2.8.0+cpu"}]


def test_what_is_exempt_from_a_date_brings_what_it_needs(resolver, index):
    index.add(wheel("lib", "1.0"), wheel("base", "1.0"), uploaded="2020-01-01")
    tool = wheel("tool", "1.0", requires=["base", "late"])
    index.add(
        wheel("lib", "2.0"), wheel("base", "2.0"), wheel("late", "1.0"), tool, uploaded="2024-01-01"
    )
    opened = resolver()
    state = opened.read(write("r.txt", "lib\ntool"))
    (side,) = opened.pin([replace(state, day=opened.read("2021-01-01").day, undated=("tool",))])
    assert versions(side) == dict.fromkeys(("lib", "base", "late", "tool"), "1.0")


def test_the_tools_of_a_build_may_be_newer_than_the_date(pin, index):
    index.add(sdist(wheel("lib", "1.0"), tools=["maker>=2"]), uploaded="2018-01-01")
    index.add(wheel("maker", "1.0"), uploaded="2018-01-01")
    index.add(wheel("maker", "2.0"), wheel("lib", "2.0"), uploaded="2020-01-01")
    write("pyproject.toml", f"{PROJECT}dependencies = ['lib']")
    assert versions(*pin("2019-01-01", project=".")) == {"lib": "1.0"}


def test_no_member_of_a_workspace_is_looked_up_on_an_index(pin, index, monkeypatch):
    index.add(*(wheel(name, "9.0") for name in ("core", "base", "unused")))
    index.add(wheel("plugin", "1.0", requires=["unused"]))
    sources = "sources = { core.workspace = true, base.workspace = true }"
    write("pyproject.toml", f"[tool.uv]\nworkspace.members = ['apps/*', 'libs/*']\n{sources}")
    write("apps/app/pyproject.toml", f"{PROJECT}dependencies = ['core']")
    for name, needs in (("core", ["base"]), ("base", []), ("unused", [])):
        table = f"[project]\nname = '{name}'\nversion = '0.1'\ndependencies = {needs}"
        save(sources_of(wheel(name, "0.1", requires=needs), table), Path("libs", name))
    frozen = write("frozen.txt", "core==0.1\nplugin")
    sides = pin("today", lock(monkeypatch), frozen, project="apps/app")
    members = {"core": "0.1", "base": "0.1"}
    assert [*map(versions, sides)] == [members, members, members | {"plugin": "1.0"}]
    assert all("plugin" in request for request in index.requests)


def test_a_poetry_1_lock_with_two_versions_of_a_package(pin, index, flavours):
    index.add(*(wheel("base", f"{n}.0", tag=PURE) for n in (1, 2, 3)))
    index.add(wheel("top", "1.0", requires=["base"], tag=PURE))
    write(
        "pyproject.toml",
        f"""
        [tool.poetry.dependencies]
        top = "*"
        torch = [
            {{ version = "2.6.0", platform = "none" }},
            {{ version = "2.6.0", platform = "{sys.platform}", source = "cpu" }},
        ]
        [[tool.poetry.source]]
        name = "cpu"
        url = "{index.pytorch}/cpu"
        priority = "explicit"
        """,
    )
    needs = "dependencies.base = [{ version = '<2', markers = 'python_version < \"3.9\"' }]"
    bases = (
        poetry_package("base", "1.0", "python-versions = '>=3.7'")
        + poetry_package("base", "2.0", "python-versions = '>=3.8'")
        + poetry_package("top", "1.0", needs)
    )
    torches = poetry_package("torch", "2.6.0")
    torches += poetry_package("torch", "2.6.0+cpu", source=f"{index.pytorch}/cpu")
    (side,) = pin(write("poetry.lock", f"{bases}{torches}[metadata]"), project=".")
    assert versions(side) == {"top": "1.0", "base": "2.0", "torch": "2.6.0+cpu"}
    assert versions(*pin(write("old", f"{bases}[metadata]"), python=(3, 8)))["base"] == "1.0"


def test_a_private_index_with_uvs_variables(pin, installed, index, private, monkeypatch):
    index.add(wheel("secret", "1.0"), wheel("secret", "9.0"))
    text = "dependencies = ['secret']\n[tool.uv]\nsources.secret.index = 'our-own'\n"
    write("pyproject.toml", PROJECT + text + explicit("our-own", private.url))
    with pytest.raises(MachineError, match="401 Unauthorized"):
        pin("today", project=".")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_USERNAME", "me")
    monkeypatch.setenv("UV_INDEX_OUR_OWN_PASSWORD", "p@ss")
    (side,) = pin(lock(monkeypatch), project=".")
    assert installed(side) == {"secret": "1.0"}
    assert not index.requests
    files = [file for file in Path().resolve().parent.rglob("*") if file.is_file()]
    assert any(file.name == "ours.py" for file in files)
    assert not [file for file in files if b"p%40ss" in file.read_bytes()]


def test_pips_extra_indexes(pin, bench, private, unreachable, monkeypatch):
    write("r.txt", "secret==1.0")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", private.url)
    with pytest.raises(MachineError, match="401 Unauthorized"):
        pin("r.txt")
    logged_in = private.url.replace("//", "//me:p%40ss@")
    monkeypatch.setenv("PIP_EXTRA_INDEX_URL", f"{unreachable} {logged_in}")
    assert versions(*pin("r.txt")) == {"secret": "1.0"}
    assert f"{unreachable} can't be reached" in bench.lines[0]


@pytest.mark.parametrize(
    "setting",
    [
        "extra-build-dependencies.flash = [{ requirement = 'torch', match-runtime = true }]",
        "no-build-isolation-package = ['flash']",
        "no-build-isolation-package = ['flash']\n"
        "dependency-metadata = [{ name = 'flash', version = '1.0', requires-dist = ['lib'] }]",
    ],
)
def test_a_package_that_imports_torch_while_it_is_built(pin, installed, index, flavours, setting):
    check = "import torch\nassert torch.__version__ == '2.6.0'\n"
    index.add(sdist(wheel("flash", "1.0"), check))
    write(
        "pyproject.toml", f"{PROJECT}dependencies = ['torch==2.6.0', 'flash']\n[tool.uv]\n{setting}"
    )
    more = {"lib": "1.0"} if "metadata" in setting else {}
    assert installed(*pin("today", project=".")) == {"torch": "2.6.0", "flash": "1.0", **more}


def test_a_freeze_with_a_nightly_a_bare_address_and_condas_folders(pin, bench, index):
    index.add(wheel("torch", "2.7.0.dev20250101+cpu"), folder="nightly/cpu")
    index.add(
        wheel("numpy", "1.0"),
        wheel("six", "1.0"),
        tool := wheel("tool", "1.0"),
        uploaded="2023-01-01",
    )
    index.add(wheel("numpy", "2.0"), wheel("six", "2.0"), uploaded="2024-06-01")
    text = f"""
        torch==2.7.0.dev20250101+cpu
        {index.base}/files/{tool.filename}
        numpy @ file:///croot/numpy_and_numpy_base_1708638617955/work
        six @ file:///croot/six/work/dist/six-1.0-py3-none-any.whl#sha256=00
        boltons @ file:///home/conda/feedstock_root/build_artifacts/boltons_1677628692245/work
    """
    expected = {"torch": "2.7.0.dev20250101+cpu", "tool": "1.0", "numpy": "1.0", "six": "1.0"}
    assert versions(*pin(write("r.txt", text))) == expected
    assert "taken from the index" in bench.lines[0] and "no wheel for boltons" in bench.lines[0]


FORMATS = {
    "pdm.lock": """
        [metadata]
        groups = ["default", "docs"]
        lock_version = "4.5.0"
        [[package]]
        name = "torch"
        version = "2.6.0"
        groups = ["default"]
        [[package]]
        name = "pywin32"
        version = "1"
        groups = ["default"]
        marker = "sys_platform == 'none'"
        [[package]]
        name = "lib"
        version = "1.0"
        groups = ["docs"]
    """,
    "pylock.toml": """
        lock-version = "1.0"
        default-groups = ["default"]
        dependency-groups = ["default", "docs"]
        packages = [
            { name = "torch", version = "2.6.0", marker = '"default" in dependency_groups' },
            { name = "lib", version = "1.0", marker = '"docs" in dependency_groups' },
        ]
    """,
    "Pipfile.lock": json.dumps(
        {
            "_meta": {"requires": {"python_version": "3.11"}},
            "default": {
                "torch": {"version": "==2.6.0"},
                "pywin32": {"version": "==1", "markers": "sys_platform == 'none'"},
            },
        },
        indent=4,
    ),
    "environment.yml": """
        name: app
        dependencies:
          - python=3.11
          - pytorch::pytorch=2.6.*
          - zlib=1.2.13=h5eee18b_0
          - lib=1.0=h5eee18b_0
          - namesake
          - pip: [--prefer-binary]
    """,
    "conda-export.txt": "# platform: linux-64\npytorch=2.6.0=py3.11_cpu_0\n",
    "pip-list.txt": "Package Version\n------- -------\npip     24.0\ntorch   2.6.0\n",
    "collect_env.txt": "PyTorch version: 2.6.0\nOS: Linux\n[conda] mkl 2023.1.0 h213fc3f_46344\n",
}


@pytest.mark.parametrize("name", FORMATS)
def test_other_formats_as_windows_saves_them(pin, index, flavours, name):
    index.add(sdist(wheel("namesake", "1.0")))
    Path(name).write_bytes(textwrap.dedent(FORMATS[name]).replace("\n", "\r\n").encode("utf-16"))
    assert versions(*pin(name)) == {"torch": "2.6.0"}


def test_a_conda_version_stands_for_its_series(pin, index):
    index.add(*(wheel(name, version) for name in "ab" for version in ("1.0", "1.0.2", "1.1")))
    (side,) = pin(write("environment.yml", "dependencies: [a=1.0, 'b >=1.0.*,<2']"))
    assert versions(side) == {"a": "1.0.2", "b": "1.1"}


def test_the_python_that_fits_is_read_from_the_wheels(pin, index, caplog):
    index.add(wheel("old", "0.1", tag=f"cp38-cp38-{HERE.rpartition('-')[2]}"))
    with caplog.at_level(logging.DEBUG, "torchbisect"):
        (side,) = pin(write("r.txt", "old==0.1"), python=None)
    assert side.python == (3, 8)
    assert caplog.text.count(" pip compile ") == 2


def test_rocm_comes_from_the_folder_of_its_torch(bench, index):
    needs = ["rocm[libraries]==7.14.*"]
    rocm = wheel("rocm", "7.14.0", requires=["rocm-sdk-core==7.14.0"])
    own = wheel("torch", "2.14.0+rocm7.14", requires=needs), wheel("rocm-sdk-core", "7.14.0")
    index.add(*own, sdist(rocm), folder="rocm7.14")
    index.add(wheel("rocm", "7.14.9"), wheel("torch", "2.14.0"), uploaded="2026-08-01")
    bench.sources = find_sources(None, (), False)
    found = bench.install("2.14.0", variant="rocm7.14").packages
    assert found == {"torch": "2.14.0+rocm7.14", "rocm": "7.14.0", "rocm-sdk-core": "7.14.0"}
