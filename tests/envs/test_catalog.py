import pytest

from support import PURE, torch, wheel
from support.bench import skipped
from support.builds import sdist
from torchbisect.envs.bounds import parse_bound
from torchbisect.envs.catalog import WorkloadNeeds
from torchbisect.envs.machines import planned_machine
from torchbisect.model.errors import InputError

LINUX = planned_machine("linux-x86_64")


def for_pythons(version, *minors, platform="manylinux1_x86_64"):
    return [
        torch(version, tag=f"cp3{minor}-cp3{minor}{'m' * (minor < 8)}-{platform}")
        for minor in minors
    ]


def test_yanked_and_pre_releases_count_only_when_named(bench, index):
    index.add(*map(torch, ["1.0.0", "1.2.0rc1", "1.2.0", "1.3.0.dev20200101"]))
    index.add(torch("1.1.0"), yanked=True)
    catalog = bench.catalog()
    assert catalog.versions(None, None) == ["1.0.0", "1.2.0"]
    assert catalog.versions(parse_bound("1.1.0"), parse_bound("1.2.0rc1")) == ["1.1.0", "1.2.0rc1"]
    assert catalog.candidate("1.1.0", WorkloadNeeds()).wheel.yanked
    assert bench.catalog(nightly=True).versions(None, None)[-1] == "1.3.0.dev20200101"


def test_a_yanked_file_gives_way_to_its_siblings(bench, index):
    index.add(*for_pythons("2.4.0", 11), yanked=True)
    index.add(*for_pythons("2.4.0", 10))
    assert bench.candidate("2.4.0", machine=LINUX).pythons == ((3, 10),)


def test_another_platforms_re_upload_is_no_release(bench, index):
    index.add(*for_pythons("1.1.0", 7), *for_pythons("1.1.0.post2", 7, platform="win_amd64"))
    catalog = bench.catalog(machine=LINUX)
    assert catalog.versions(None, None) == ["1.1.0"]
    assert catalog.versions(parse_bound("1.1.0.post2"), None) == ["1.1.0.post2"]


@pytest.mark.parametrize(
    ("version", "minors", "expected"),
    [
        ("1.3.1", (6, 7), 7),
        ("1.4.0", (6, 7, 8), 8),
        ("2.0.1", (8, 9, 10, 11), 8),
        ("2.1.0", (8, 9, 10, 11), 11),
        ("2.9.0", (10, 11, 12, 13, 14), 11),
        ("3.0.0", (13, 14, 15), 13),
    ],
)
def test_python_changes_seldom_along_the_history(bench, index, version, minors, expected):
    index.add(*for_pythons(version, *minors))
    assert bench.candidate(version, machine=LINUX).pythons[0] == (3, expected)


@pytest.mark.parametrize(
    ("uploaded", "requires", "expected"),
    [("2019-06-01", None, 7), ("2021-01-01", None, 8), ("2025-01-01", ">=3.12", 12)],
)
def test_a_wheel_for_any_python_gets_one_of_its_time(bench, index, uploaded, requires, expected):
    index.add(wheel("lib", "1.0", tag=PURE, requires_python=requires), uploaded=uploaded)
    assert bench.candidate("1.0", package="lib").pythons[0] == (3, expected)


@pytest.mark.parametrize(
    ("version", "needs", "said"),
    [
        ("1.0.0", WorkloadNeeds(), "no wheel for linux-x86_64 and Python 3.7 or later"),
        ("1.4.0", WorkloadNeeds(python=(3, 11)), "no wheel for Python 3.11, only for 3.7, 3.8"),
        ("1.4.0", WorkloadNeeds(min_python=(3, 10)), "syntax needs Python 3.10"),
    ],
)
def test_an_unusable_release_says_why(bench, index, version, needs, said):
    index.add(*for_pythons("1.0.0", 6), *for_pythons("1.4.0", 7, 8))
    with skipped(said):
        bench.catalog(machine=LINUX).candidate(version, needs)


@pytest.mark.parametrize(
    ("name", "platform"),
    [
        ("linux-x86_64", "manylinux_2_28_x86_64"),
        ("linux-aarch64", "manylinux2014_aarch64"),
        ("macos-arm64", "macosx_14_0_arm64"),
        ("windows-x86_64", "win_amd64"),
    ],
)
def test_a_plan_for_another_platform_takes_its_wheel(bench, index, name, platform):
    for other in (platform, "macosx_10_9_x86_64", "musllinux_1_2_x86_64", "win_arm64"):
        index.add(*for_pythons("2.4.0", 11, platform=other))
    (chosen,) = bench.candidate("2.4.0", machine=planned_machine(name)).release.wheels.values()
    assert chosen.filename.endswith(f"{platform}.whl")


def test_a_release_without_a_wheel_is_listed_only_between_others(bench, index):
    index.add(wheel("lib", "1.0"), wheel("lib", "2.0"))
    index.add(*(sdist(wheel("lib", v)) for v in ("0.9", "1.0", "1.1", "1.2rc1", "2.1")))
    index.add(sdist(wheel("lib", "1.3")), yanked=True)
    catalog = bench.catalog("lib")
    assert catalog.versions(None, None) == ["1.0", "1.1", "2.0"]
    assert catalog.versions(None, parse_bound("1")) == ["1.0"]
    with skipped("no wheel, only a source distribution"):
        catalog.candidate("1.1", WorkloadNeeds())


def test_a_release_without_a_wheel_is_named_as_untested(torchbisect, index):
    index.add(*(wheel("lib", v, {"lib.py": f"N = {v}"}) for v in ("1.0", "2.0")))
    index.add(sdist(wheel("lib", "1.1")))
    (torchbisect.folder / "repro.py").write_text("import lib\nassert lib.N > 1\n")
    ran = torchbisect("repro.py", "--package", "lib", "--no-explain", "--json", "-")
    (change,) = ran.result["changes"]
    assert (change["before"], change["untested"], change["after"]) == ("1.0", ["1.1"], "2.0")
    assert not [request for request in index.requests if ".tar.gz" in request]


def test_an_unknown_package_is_bad_input(bench):
    with pytest.raises(InputError, match="No wheels of nothing were found"):
        bench.catalog("nothing")


@pytest.mark.wheels
@pytest.mark.parametrize(
    ("name", "device", "first", "ending"),
    [
        ("linux-x86_64", "cpu", "1.0.0", "x86_64.whl"),
        ("linux-aarch64", "cpu", "1.8.0", "aarch64.whl"),
        ("macos-arm64", "mps", "1.12.0", "arm64.whl"),
        ("windows-x86_64", "cpu", "1.7.0", "win_amd64.whl"),
    ],
)
def test_plans_against_the_real_listing(torchbisect, name, device, first, ending):
    ran = torchbisect("releases", "--platform", name, "--device", device, "--json", "-")
    rows = ran.result
    usable = [row for row in rows if row["wheel"]]
    assert usable[0]["version"] == first
    assert all(row["wheel"].endswith(ending) for row in usable)
    assert all(row["reason"] for row in rows if not row["wheel"])
    assert {row["version"]: row["python"] for row in usable}["2.4.0"] == "3.11"
