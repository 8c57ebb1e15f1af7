"""`--project` and `-r` in a bisection."""

import shlex

import pytest

from support import Server, wheel
from support.builds import save, sdist, sources_of
from support.wheels import pytest_wheel
from torchbisect.workload.project.pyproject import read_project

QUICK = ("--package", "lib", "--from", "1", "--repeat", 1, "--no-explain", "--no-commits")
CHECK = "import lib\nassert lib.__version__ < '3'\n"


def packages(ran, version):
    return next(probe["packages"] for probe in ran.result["probes"] if probe["version"] == version)


def test_the_bisected_pin_is_lifted_and_others_move_only_as_far_as_forced(torchbisect, index):
    index.add(*(wheel("lib", f"{n}.0", requires=[f"base>={n - 1}"]) for n in (1, 2, 3)))
    index.add(*(wheel(name, f"{n}.0") for name in ("base", "other") for n in (1, 2, 3)))
    torchbisect.write("lib==1.0\nbase==1.0\nother==1.0\n", "pins.txt")
    ran = torchbisect(torchbisect.write(CHECK), "-r", "pins.txt", *QUICK)
    assert ran.edges == [("2.0", "3.0")]
    assert packages(ran, "2.0") == {"lib": "2.0", "base": "1.0", "other": "1.0"}
    assert packages(ran, "3.0") == {"lib": "3.0", "base": "2.0", "other": "1.0"}
    assert "To install lib 3.0, pins had to move: base 1.0 → 2.0." in ran.stdout


@pytest.mark.own_cache
def test_a_project_is_importable_with_its_scripts_and_never_comes_from_an_index(
    torchbisect, index, tmp_path
):
    index.add(*(wheel("lib", f"{n}.0") for n in (2, 3)), wheel("app", "9.0"))
    index.add(wheel("plugin", "1.0", requires=["app"]))
    torchbisect.write(
        """
        [project]
        name = "app"
        version = "0.3"
        dependencies = ["lib<3"]
        scripts = { serve = "app:main" }
        [dependency-groups]
        dev = ["plugin"]
        """,
        "pyproject.toml",
    )
    torchbisect.write(
        """
        import importlib.metadata, lib, plugin
        def main():
            assert importlib.metadata.version("app") == "0.3"
            assert lib.__version__ < "3"
        """,
        "src/app/__init__.py",
    )
    ran = torchbisect("run", "--command", "serve", *QUICK, "--from", "2")
    assert ran.edges == [("2.0", "3.0")]
    assert ran.result["probes"][0]["status"] == "ok"
    assert not any("app" in request for request in index.requests)
    written = {path.name for path in torchbisect.folder.rglob("*")}
    assert written == {"pyproject.toml", "src", "app", "__init__.py", "serve-bisect.html"}
    saved = next(torchbisect.folder.parent.glob("result-*.json"))
    for version, code in (("2.0", 0), ("3.0", 1)):
        save(
            {"lib.py": f"__version__ = '{version}'".encode(), "plugin.py": b""}, tmp_path / "built"
        )
        env = {"PYTHONPATH": str(tmp_path / "built")}
        checked = torchbisect(
            "check", "--command", "serve", "--result", saved, env=env, fresh=False
        )
        assert checked.code == code, checked


@pytest.mark.own_cache
def test_extra_indexes_source_distributions_and_local_paths(torchbisect, index):
    index.add(wheel("lib", "1.0"), sdist(wheel("plain", "1.0")))
    save(sources_of(wheel("tool", "0.1")), torchbisect.folder / "tool")
    extra = Server()
    try:
        extra.add(wheel("lib", "3.0"), wheel("special", "1.0+cpu"))
        lines = f"--extra-index-url {extra.url}\nspecial==1.0+cpu\nplain==1.0\n-e ./tool\n"
        script = torchbisect.write(f"import plain, special, tool\n{CHECK}")
        ran = torchbisect(script, "-r", torchbisect.write(lines, "r.txt"), *QUICK)
    finally:
        extra.close()
    assert ran.edges == [("1.0", "3.0")]
    assert not (torchbisect.folder / "tool" / "litter.egg-info").exists()
    refused = torchbisect("exec", "1.0", "--package", "lib", "--with", "plain")
    assert refused.code == 2


def test_a_move_to_pytorchs_index_which_lacks_the_test_runner(torchbisect, index):
    index.add(*(wheel("torch", f"2.{minor}.0+cpu") for minor in (5, 6, 7)), folder="cpu")
    index.add(wheel("torch", "2.5.0"), pytest_wheel())
    torchbisect.write("torch==2.5.0", "old.txt")
    torchbisect.write(f"--index-url {index.pytorch}/cpu\ntorch==2.7.0", "requirements.txt")
    torchbisect.write("import torch\nassert torch.__version__ < '2.6'")
    env = {"TORCHBISECT_INDEX": None, "UV_DEFAULT_INDEX": index.url}
    words = "repro.py", "--from=old.txt", "--to=requirements.txt", "--with=pytest"
    ran = torchbisect("deps", *words, "--repeat=1", "--no-explain", "--json", "-", env=env)
    (culprit,) = ran.result["culprits"]
    assert (culprit["from"], culprit["to"]) == ("2.5.0", "2.7.0+cpu"), ran
    assert ran.edges == [("2.5.0", "2.6.0")], ran


def test_dependencies_that_only_a_build_reveals(torchbisect, index):
    index.add(*(wheel("lib", f"{n}.0") for n in (1, 3)), wheel("base", "1.0"))
    files = sources_of(wheel("app", "0.1", requires=["base"], tag="py3-none-any"))
    files["pyproject.toml"] += b"[project]\nname = 'app'\ndynamic = ['version', 'dependencies']\n"
    save(files | {"app.py": b"import base\n"}, torchbisect.folder / "app")
    ran = torchbisect(torchbisect.write(f"import app\n{CHECK}"), "--project", "app", *QUICK)
    assert ran.edges == [("1.0", "3.0")]
    assert set(packages(ran, "1.0")) == {"lib", "base"}


def test_when_another_package_is_the_cause_the_printed_command_finds_its_release(
    torchbisect, index
):
    index.add(wheel("top", "1.0", requires=["lib"]), uploaded="2021-02-01")
    index.add(wheel("top", "2.0", requires=["lib"]), uploaded="2024-02-01")
    for n in (1, 2, 3, 4):
        index.add(wheel("lib", f"{n}.0"), uploaded=f"202{n}-01-01")
    script = torchbisect.write(f"import top\n{CHECK}")
    ran = torchbisect(script, *QUICK, "--package", "top", "--env", "A=1")
    assert "the cause is lib, not top" in ran.stdout
    words = shlex.split(ran.result["commands"][0]["text"])
    assert "A=1" in words
    assert torchbisect(*words[1:], "--repeat", 1, "--no-explain").edges == [("2.0", "3.0")]


@pytest.mark.parametrize(("needs", "code"), [("2", 0), ("0", 3)])
def test_a_release_that_breaks_a_dependencys_import_is_not_skipped(torchbisect, index, needs, code):
    index.add(*(wheel("lib", f"{n}.0") for n in (1, 2, 3)))
    source = f"import lib\nassert lib.__version__ < '{needs}.5'"
    index.add(wheel("web", "1.0", {"web/__init__.py": source}))
    torchbisect.write("web==1.0\n", "pins.txt")
    ran = torchbisect(torchbisect.write("import web"), "-r", "pins.txt", *QUICK)
    assert (ran.code, ran.edges) == (code, [] if code else [("2.0", "3.0")]), ran
    assert ("pin a release of web" in ran.stdout) == bool(code)


def test_a_workspace_member_has_the_workspaces_lock_and_a_plain_project_its_dev_file(tmp_path):
    for name in ("core", "stranger"):
        (tmp_path / name).mkdir()
    (tmp_path / "uv.lock").touch()
    (tmp_path / "pyproject.toml").write_text("tool.uv.workspace.members = ['core']")
    (tmp_path / "core/requirements-dev.txt").write_text("pytest-mock")
    member = read_project(str(tmp_path / "core"))
    assert (member.lock_file, member.chosen().names) == (tmp_path / "uv.lock", {"pytest-mock"})
    assert read_project(str(tmp_path / "stranger")).lock_file is None
