"""Which upgrades `deps` blames, with a function in place of the environments and the runs."""

import sys
from dataclasses import replace

import pytest
from packaging.requirements import Requirement

from support.simulation import ok
from torchbisect.compare.sides import Likeness
from torchbisect.envs.mixes import Mixes, Pin, PinSet
from torchbisect.model import blobs, records
from torchbisect.model.records import Run
from torchbisect.model.result import Raised
from torchbisect.options import Options
from torchbisect.report.upgrades import mix_name
from torchbisect.run.journal import Journal
from torchbisect.run.lab import Lab
from torchbisect.search import failures, judges, tracebacks
from torchbisect.search.evidence import Evidence, Wanted
from torchbisect.search.failures import Failure
from torchbisect.search.question import Question
from torchbisect.search.upgrades import UpgradeSearch
from torchbisect.workload import Workload


def error(message="boom", line=5, inside="", kind="ValueError"):
    """It is raised on a line of the user's, or from there inside a package."""
    frames = f'  File "/app/main.py", line {line}, in <module>\n    call()\n'
    if inside:
        frames += f'  File "site-packages/{inside}/__init__.py", line 1, in <module>\n'
    traceback = f"Traceback (most recent call last):\n{frames}{kind}: {message}\n"
    return Raised(type=kind, message=message, traceback=traceback)


def fails(*arguments, **named):
    return Run(status="raised", error=error(*arguments, **named))


def suite(**tests):
    """Each test is given as its error or its status."""
    results = {
        name: records.TestResult(one) if isinstance(one, str) else records.TestResult("failed", one)
        for name, one in tests.items()
    }
    first = next((test.error for test in results.values() if test.error), None)
    return Run(status="raised" if first else "ok", tests=results, error=first)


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
    evidence = Evidence()

    def name(mix):
        return " ".join(["old", *sorted(mix)])

    def search():
        ends = "old", name(names)
        old, new = (evidence.runs(records.Setup(end))[0] for end in ends)
        if broken := failures.regressions(old, new):
            judge = judges.by_failure(evidence, Failure.first_of(broken, old))
        else:
            criterion = judges.compare(evidence, Question(), *ends).criterion
            judge = judges.by_difference(evidence, criterion, "old")
        return UpgradeSearch(mixes, evidence, judge, name, {one: one for one in names}).steps()

    for _ in range(1000):
        try:
            return {step.names: step.partners for step in search()}, evidence
        except Wanted as wanted:
            setup = next(iter(wanted.choices))
            moved = {*setup.version.split()}
            evidence.record(setup, run(**{one: 1 + (one in moved) for one in names}))
    raise AssertionError("the search does not end")


def blamed(*arguments, **requires):
    return [name for names in search_upgrades(*arguments, **requires)[0] for name in names]


def test_the_failure_that_the_user_sees_is_followed_and_not_one_that_it_hides():
    def run(a, b, c):
        return fails("first") if c > 1 else fails("hidden", line=9) if a > 1 else ok()

    assert blamed("abc", run) == ["c"]


def test_of_causes_that_each_bring_a_part_one_is_found_at_a_time():
    assert blamed("abc", lambda a, b, c: ok(f"{a}\n{c}\n")) in (["a"], ["c"])


def test_two_that_break_only_together():
    steps, _ = search_upgrades("abc", lambda a, b, c: ok() if a + b < 4 else fails())
    assert steps == {("a",): ("b",), ("b",): ("a",)}


@pytest.mark.parametrize("culprit", ["model", "core"])
def test_what_only_has_to_move_with_the_culprit_is_not_blamed(culprit):
    def run(**versions):
        return ok() if versions[culprit] == 1 else fails()

    assert blamed(["model", "core", "base"], run, model=["core=={}", "base>={}"]) == [culprit]


@pytest.mark.parametrize("message", ["module 'arr' has no attribute 'float_'", "boom"])
def test_a_package_that_was_built_against_the_old_culprit_is_not_blamed(message):
    def run(arr, frame, other):
        if arr > frame:
            return fails("size changed", line=1, inside="frame")
        return fails(message) if arr > 1 else ok()

    assert blamed(["arr", "frame", "other"], run) == ["arr"]


def test_one_import_error_is_not_taken_for_another():
    def run(base, orm, web):
        if base > web:
            return fails("cannot import name 'quote' from 'base'", 2, "web", "ImportError")
        return fails("cannot import name 'Model'", 3, kind="ImportError") if orm > 1 else ok()

    assert blamed(["base", "orm", "web"], run, orm=["web>={}"], web=["base>={}"]) == ["orm"]


def test_a_package_that_only_fails_for_being_left_old_is_not_blamed():
    def run(arr, frame, learn):
        return fails("2", 2, "learn") if arr > learn else fails() if frame > 1 else ok()

    assert blamed(["arr", "frame", "learn"], run, frame=["arr>={}"]) == ["frame"]


def test_the_package_that_the_error_names_takes_one_mix():
    names = [f"p{number}" for number in range(50)]
    steps, evidence = search_upgrades(
        names, lambda p31, **_: fails(inside="p31") if p31 > 1 else ok()
    )
    assert ([*steps], len(evidence.log)) == ([("p31",)], 3)


def test_a_new_major_version_is_tried_before_what_the_error_named_in_vain():
    names = [f"p{number}" for number in range(20)]
    old = side(names, 1, {})
    new = replace(old, pins=dict.fromkeys(names, Pin("1.1")) | {"p17": Pin("2.0")})
    evidence, mixes = Evidence(), Mixes(old, new, lambda *_: True)
    judge = judges.by_failure(evidence, Failure({"": error(inside="p0")}))
    owners = {name: name for name in names}
    search = UpgradeSearch(mixes, evidence, judge, lambda mix: " ".join(sorted(mix)), owners)
    setups = [records.Setup(" ".join(sorted(mix))) for mix in (names, ())]
    while setups:
        moved = setups[0].version.split()
        run = fails(inside="p0") if "p17" in moved else ok()
        evidence.record(setups.pop(0), replace(run, modules=names))
        try:
            steps = [] if setups else search.steps()
        except Wanted as wanted:
            setups += wanted.choices
    assert ([step.names for step in steps], len(evidence.log)) == ([("p17",)], 5)


def calls_of(function):
    """Count the calls that Python makes, which unlike a time is the same on a busy machine."""
    calls = 0

    def count(*_):
        nonlocal calls
        calls += 1

    sys.setprofile(count)
    try:
        function()
    finally:
        sys.setprofile(None)
    return calls


def test_the_work_grows_little_faster_than_the_pins_and_the_tests():
    def search(pins):
        names = [f"p{number:03}" for number in range(pins)]
        passing = suite(**{f"t{n}": "passed" for n in range(2 * pins)})
        broken = suite(**{f"t{n}": error(line=n) if n % 2 else "passed" for n in range(2 * pins)})
        steps, evidence = search_upgrades(
            names, lambda **versions: broken if versions[names[-1]] > 1 else passing
        )
        assert [*steps] == [(names[-1],)]
        assert len(evidence.log) <= 16

    # The number of mixes grows with the logarithm of the pins.
    assert calls_of(lambda: search(500)) < 8 * calls_of(lambda: search(100))


FOLLOWED = Failure({"t": error("has no attribute 'old'", kind="AttributeError")})
WRAPPED = "\nThe above exception was the direct cause of the following exception:\n\n"


@pytest.mark.parametrize(
    ("test", "likeness"),
    [
        ("passed", Likeness.OLD),
        (error("has no attribute 'old'. Use 'new'.", kind="AttributeError"), Likeness.NEW),
        (error("has no attribute 'other'", kind="AttributeError"), Likeness.UNTESTABLE),
        (error(line=4), Likeness.UNTESTABLE),
        (error(line=6), Likeness.OLD),
        ("skipped", Likeness.UNTESTABLE),
    ],
)
def test_a_failure_is_gone_only_where_the_run_got_past_it(test, likeness):
    assert FOLLOWED.likeness(suite(t=test, other=error())) is likeness


def test_wrapped_errors_are_told_apart_by_their_roots():
    def wrapped(kind):
        traceback = error(kind=kind).traceback + WRAPPED + error("can't load").traceback
        return Raised(type="ValueError", message="can't load", traceback=traceback)

    failure = Failure({"t": wrapped("KeyError")})
    assert failure.likeness(suite(t=wrapped("KeyError"))) is Likeness.NEW
    assert failure.likeness(suite(t=wrapped("OSError"))) is Likeness.UNTESTABLE


def test_a_frame_of_cython_is_not_taken_for_the_users_code():
    raised = error(inside="frame")
    compiled = '  File "frame/_libs/span.pyx", line 1, in init frame._libs.span\nValueError'
    raised = replace(raised, traceback=raised.traceback.replace("ValueError", compiled))
    assert tracebacks.raised_in(raised) == ["frame"]
    assert [frame.file for frame in tracebacks.own_frames(raised)] == ["/app/main.py"]


def test_a_side_that_ran_no_test_is_no_side():
    assert not failures.regressions(suite(t="skipped"), suite(t=error()))
    assert not failures.regressions(suite(t=error("one")), suite(t=error("another")))


def test_a_mix_is_named_in_words():
    mixes = Mixes(side("abcdefghijkl", 1, {}), side("abcdefghijk", 2, {}), lambda *_: True)
    names = [
        mix_name(mixes, frozenset(mix), "old", "new") for mix in ("al", "abcde", "bcdefghijkl")
    ]
    assert names == [
        "old with a 2.0 and no l",
        "old with a 2.0, b 2.0, c 2.0 and 2 more",
        "new with a 1.0",
    ]


def test_a_search_resumes_before_it_has_named_the_mixes_in_its_journal(tmp_path):
    mix = records.Setup("the old packages with a 2.0")
    Journal(tmp_path, "deps").add_run(
        mix, Run(status="raised", error=error(), source=blobs.put([b"call()"]))
    )
    workload = Workload(name="main.py", source="", folder=tmp_path)
    lab = Lab(None, Options(), workload, "cpu", {}.__getitem__, Journal(tmp_path, "deps"))
    assert lab.cheapest([{mix: 1}], {}) == [mix]
