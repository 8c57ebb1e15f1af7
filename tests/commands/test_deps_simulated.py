"""Which upgrades `deps` blames, with a function in place of the environments and the runs."""

from dataclasses import replace

import pytest
from packaging.requirements import Requirement

from support.simulation import ok, raised
from torchbisect.envs.mixes import Mixes, Pin, PinSet
from torchbisect.model.records import Setting
from torchbisect.search.question import Question
from torchbisect.search.upgrades import UpgradeSearch


def side(names, major, requires):
    return PinSet(
        python=(3, 11),
        pins=dict.fromkeys(names, Pin(f"{major}.0")),
        requires={
            name: [Requirement(text.format(major)) for text in texts]
            for name, texts in requires.items()
        },
    )


def search_upgrades(names, run, **requires):
    """Each package moves from 1 to 2. `run` gets the versions as keywords."""
    mixes = Mixes(side(names, 1, requires), side(names, 2, requires), lambda *_: True)
    search = UpgradeSearch(mixes, Question(), lambda _: [], {})
    for _ in range(1000):
        if not (wanted := search.next()):
            return search
        setup = next(iter(wanted.choices))
        versions = {name: 1 + (name in search.named[setup.version]) for name in names}
        setting = Setting(python="3.11.0", packages={n: f"{v}.0" for n, v in versions.items()})
        search.evidence.record(setup, replace(run(**versions), setting=setting))
    raise AssertionError("the search does not end")


def partners(search):
    return {culprit.package: culprit.partners for culprit in search.found.culprits}


@pytest.mark.parametrize(
    "run",
    [
        lambda a, b, c: ok() if a == c == 1 else raised(),
        lambda a, b, c: raised("first") if a > 1 else raised("hidden", line=4) if c > 1 else ok(),
        lambda a, b, c: ok(f"{a}\n{c}\n"),
    ],
    ids=["one error", "one hides the other", "each prints its own line"],
)
def test_independent_culprits_are_all_found_and_all_held_back(run):
    search = search_upgrades("abc", run)
    assert partners(search) == {"a": (), "c": ()}
    assert search.found.cleared == {"b"}


def test_a_pair_beside_an_independent_culprit():
    search = search_upgrades("abc", lambda a, b, c: ok(f"{a + b < 4}\n{c}\n"))
    assert partners(search) == {"a": ("b",), "b": ("a",), "c": ()}


@pytest.mark.parametrize("culprit", ["model", "core"])
def test_what_only_has_to_move_with_the_culprit_is_not_blamed(culprit):
    search = search_upgrades(
        ["model", "core", "base"],
        lambda **versions: ok() if versions[culprit] == 1 else raised(),
        model=["core=={}", "base>={}"],
    )
    assert partners(search) == {culprit: ()}


def test_one_culprit_among_200_takes_at_most_20_mixes():
    names = [f"p{number:03}" for number in range(200)]
    search = search_upgrades(names, lambda p199, **_: ok() if p199 == 1 else raised())
    assert partners(search) == {"p199": ()}
    assert len({setup.version for setup in search.evidence.setups}) <= 20


def test_a_workload_that_is_flaky_on_both_sides_blames_nobody():
    runs = iter(range(1000))
    search = search_upgrades("a", lambda a: ok() if next(runs) % 3 else raised())
    assert search.found.doubts and not search.found.culprits
