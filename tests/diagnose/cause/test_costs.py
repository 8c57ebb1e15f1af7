"""The cause of a change of cost, also where the figures are those of a busy machine."""

import random
from dataclasses import replace
from functools import partial

import pytest

from support import wheel
from support.repositories import Repository
from torchbisect.compare.sides import Likeness, Sides
from torchbisect.diagnose.cause.side import CostSide
from torchbisect.diagnose.cause.swaps import Host
from torchbisect.model.records import Run

LIBRARY = """\
def load(count):
    return b"x" * 10_000_000

def tidy():
    return {tidy}

def total():
    parts = [load(n) for n in range({parts})]
    return tidy() + len(parts[0])
"""


def test_a_rise_in_memory_gets_its_caller_and_its_commit(torchbisect, index, tmp_path):
    repository = Repository(tmp_path / "origin")
    for title, tidy, parts in (("1.0", "0", 1), ("Keep all", "0", 8), ("2.0", "1 - 1", 8)):
        files = {"lib/__init__.py": LIBRARY.format(tidy=tidy, parts=parts)}
        repository.commit(title, files, tag=f"v{title[:3]}")
    index.add(*(wheel("lib", v, repository.installed(f"v{v}")) for v in ("1.0", "2.0")))
    script = torchbisect.write("import lib\nlib.tidy()\nprint(lib.total())")
    words = "--package=lib", "--metric=memory", "--repeat=2", "--repo", repository.folder
    ran = torchbisect(script, *words)
    (change,) = ran.result["changes"]
    cause = change["explanation"]
    assert (cause["line"], cause["operation"], cause["proved"]) == (3, "lib.total", True)
    assert [suspect["function"] for suspect in cause["suspects"]] == ["total"]
    assert {gain["name"]: gain["calls"] for gain in cause["gains"]}["load"] == [1, 8]
    assert [(one["title"], one["evidence"]) for one in change["commits"]] == [
        ("Keep all", "proved")
    ]


def slow_side(bench, load, *, dear=2.0):
    """A release that costs 2 where the older costs 1. Only the file `cure.py` makes it cheap."""
    request, cheaper = (bench.job(version, "") for version in ("2.0.0", "1.0.0"))

    def run(asked):
        cheap = asked is cheaper or "cure.py" in asked.overlay or "skip.py" in asked.overlay
        said = "" if "skip.py" in asked.overlay else "42"
        return Run(status="ok", stdout=said, cost=(1 if cheap else 2) * load())

    typical = partial(Run, status="ok", stdout="42")
    side = CostSide(
        version="2.0.0",
        likeness=Likeness.NEW,
        sides=Sides(typical(cost=dear / 2), typical(cost=dear), metric="time"),
        request=request,
        run=run,
        read=lambda _: {},
        cheaper=Likeness.OLD,
        cheaper_request=cheaper,
        cheap=dear / 2,
        dear=dear,
    )
    return replace(side, strict=side.sides.comparator)


def proves(side, file):
    host, files = Host(side), {file: ""}
    return bool(host.lay(files).flips) and host.confirms(files)


@pytest.mark.parametrize("busy", [0, 0.2, 0.5, 0.8])
def test_load_seldom_if_ever_proves_a_swap_that_does_nothing(explain, busy):
    """The sides were measured under load, so each quiet run of the slow one looks like a cure."""
    draws = random.Random(0)
    side = slow_side(explain.bench, lambda: 3 if draws.random() < busy else 1, dear=6)
    assert sum(proves(side, "idle.py") for _ in range(300)) <= 3


def test_a_cure_is_proved_through_bursts_of_load_and_skipped_work_is_not(explain):
    draws = random.Random(0)
    side = slow_side(explain.bench, lambda: 3 if draws.random() < 0.1 else 1)
    assert sum(proves(side, "cure.py") for _ in range(100)) >= 80
    assert not proves(slow_side(explain.bench, lambda: 1), "skip.py")


def test_steady_load_does_not_make_a_cure_look_idle(explain):
    side = slow_side(explain.bench, lambda: 3)
    assert side.experiment({"cure.py": ""})[1] is None
