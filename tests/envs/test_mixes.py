from hypothesis import given, settings
from hypothesis import strategies as st
from packaging.requirements import Requirement

from torchbisect.envs.mixes import Mixes, Pin, PinSet


def side(packages, python=(3, 11)):
    """`packages` maps such as ``a 1`` to its requirements."""
    named = {tuple(text.split()): requires for text, requires in packages.items()}
    return PinSet(
        python=python,
        pins={name: Pin(version) for name, version in named},
        requires={name: list(map(Requirement, texts)) for (name, _), texts in named.items()},
    )


def mixes(old, new, installs=lambda name, pin, python: True):
    return Mixes(old, new, installs)


def test_lower_bounds_upper_bounds_additions_and_removals_force_moves():
    found = mixes(
        side({"frame 1": ["array", "zones"], "array 1": [], "stats 1": ["array<2"], "zones 1": []}),
        side({"frame 2": ["array>=2", "text"], "array 2": [], "stats 2": ["array"], "text 1": []}),
    )
    assert found.moving(["frame"]) == {"frame", "array", "stats", "text"}
    assert found.moving(["stats"]) == {"stats"}
    assert "frame" in found.moving(["zones"])
    assert found.holding(["array"], found.everything) == {"stats", "text"}
    assert found.groups(["frame"]) == [{"stats"}, {"text"}, {"array"}, {"frame"}]


def test_exact_pins_tie_packages_and_an_extra_brings_its_own():
    plug = ["fast; extra == 'speed'"]
    found = mixes(
        side({"model 1": ["core==1"], "core 1": [], "plug 1": plug}),
        side({"model 2": ["core==2", "plug[speed]"], "core 2": [], "plug 1": plug, "fast 1": []}),
    )
    assert found.groups(["model"]) == [{"fast"}, {"model", "core"}]


def test_python_moves_with_the_wheels_and_backports_that_depend_on_it():
    tool = ["backport; python_version < '3.11'"]
    found = mixes(
        side({"array 1": [], "tool 1": tool, "backport 1": []}, (3, 10)),
        side({"array 2": [], "tool 1": tool}, (3, 12)),
        installs=lambda name, pin, python: (pin.version, python) != ("1", (3, 12)),
    )
    assert found.moving(["array"]) == {"array"}
    assert found.moving(["backport"]) == {"backport", "python", "array"}
    assert found.pinned(found.moving(["python"])).python == (3, 12)


_edges = st.sets(st.tuples(st.sampled_from("abcdef"), st.sampled_from("abcdef")), max_size=6)


@settings(derandomize=True, deadline=None, max_examples=50, database=None)
@given(_edges, _edges, st.permutations("abcdef"), st.integers(0, 6))
def test_every_mix_meets_the_requirements_of_what_is_in_it(upper, lower, order, count):
    old = side({f"{p} 1": [f"{b}<2" for a, b in upper if a == p] for p in order})
    new = side({f"{p} 2": [f"{b}>=2" for a, b in lower if a == p] for p in order})
    found = mixes(old, new)
    prefix = frozenset().union(*found.groups(order)[:count])
    for mix in (
        found.moving(order[:count]),
        found.holding(order[:count], found.everything),
        prefix,
    ):
        pinned = found.pinned(mix)
        assert all(
            pinned.meets(wanted)
            for name in order
            for wanted in (new if name in mix else old).requires[name]
        )
