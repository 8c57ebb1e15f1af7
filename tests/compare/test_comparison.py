import itertools
import math
import random

import pytest

from support.simulation import SKIPPED, changes, doubt, ok, raised, simulate
from torchbisect.compare.comparator import Comparator
from torchbisect.model.records import Run, Setting
from torchbisect.report.behaviour import change_text
from torchbisect.search.doubts import PlainDoubt

CRASHED = Run(status="crashed", signal="SIGSEGV")
TRACEBACK = """Traceback (most recent call last):
  File "site-packages/m.py", line {0}, in f
    g({0})
ValueError: no
"""
HUNG = Run(status="timeout", timeout=30)


def release(version, printed):
    return ok(printed, setting=Setting(packages={"torch": version}))


def built(config):
    return ok(f"{config}\n1", known_strings={"torch.__config__": config})


def only_change(old, new, **question):
    (change,) = simulate(4, lambda place, _: (old, new)[place >= 2], **question).findings().changes
    return change.kind, change_text(change)


@pytest.mark.parametrize(
    ("old", "new", "kind", "summary"),
    [
        (ok(shape=[1]), CRASHED, "crash", "shape [1] → crashes with SIGSEGV"),
        (HUNG, ok("done"), "hang", "still running after 30 s → prints done"),
        (ok(), raised(), "exception", "runs to the end → raises RuntimeError: boom"),
        (ok("a", [1], "int8"), ok("b", [2], "bool"), "shape", "shape [1] → [2]"),
        (ok("a", [1], "int8"), ok("b", [1], "bool"), "dtype", "dtype int8 → bool"),
        (
            ok("x\n0.0", [2], strides=[1]),
            ok("x\n0.32", [2], strides=[2]),
            "output",
            "prints 0.0 → 0.32",
        ),
        (
            ok("", [2], strides=[1], values=[1]),
            ok("", [2], strides=[2], values=[2]),
            "strides",
            "strides [1] → [2]",
        ),
        (
            ok("", [1], values=[1.0]),
            ok("", [1], values=[1.01]),
            "values",
            "value 1 → 1.01",
        ),
        (ok(), ok(warnings=["UserWarning: old"]), "warnings", "warnings none → UserWarning: old"),
        (ok("\x1b[32mok\x1b[0m"), ok("ok"), "output", "prints \\e[32mok\\e[0m → ok"),
        (ok("a\nb"), ok("a\n\nb"), "output", "prints a → a\\n"),
        (ok("1.0"), ok("1.00"), "output", "prints 1.0 → 1.00"),
        (
            raised("bad:\nsee\nrow 3"),
            raised("bad:\nsee\nrow 7"),
            "wording",
            "the same error in other words: row 3 → row 7",
        ),
        (
            ok(warnings=["UserWarning: cast to int32"]),
            ok(warnings=["UserWarning: cast to int64"]),
            "warnings",
            "warnings UserWarning: cast to int32 → UserWarning: cast to int64",
        ),
        (ok("1000001"), ok("1000002"), "output", "prints 1000001 → 1000002"),
        (ok("-inf"), ok("inf"), "output", "prints -inf → inf"),
        (ok("[[1, 2]]"), ok("[[1], [2]]"), "output", "prints [[1, 2]] → [[1], [2]]"),
        (ok("[]"), ok("()"), "output", "prints [] → ()"),
        (ok("a < b"), ok("a > b"), "output", "prints a < b → a > b"),
        (ok("✓"), ok("✗"), "output", "prints ✓ → ✗"),
        (ok("passed 3/4"), ok("passed 2/4"), "output", "prints passed 3/4 → passed 2/4"),
        (
            ok("torch version 1.4.0 result 3"),
            ok("torch version 1.5.0 result 4"),
            "output",
            "prints torch version 1.4.0 result 3 → torch version 1.5.0 result 4",
        ),
        (
            ok("time series loss: 1.5"),
            ok("time series loss: 3.0"),
            "output",
            "prints time series loss: 1.5 → time series loss: 3.0",
        ),
        (ok("/conv/Conv"), ok("/fc/Gemm"), "output", "prints /conv/Conv → /fc/Gemm"),
        (ok("2020-01-02"), ok("2020-01-03"), "output", "prints 2020-01-02 → 2020-01-03"),
        (ok("0x3f800000"), ok("0x3f810000"), "output", "prints 0x3f800000 → 0x3f810000"),
        (ok(graph_breaks=0), ok(graph_breaks=1), "graph-breaks", "graph breaks 0 → 1"),
        (
            ok("", [1], values=[1], graph_breaks=0),
            ok("", [1], values=[2], graph_breaks=1),
            "values",
            "value 1 → 2",
        ),
        (
            ok("", [1], values=[1]),
            ok("", [1], values=[2], stderr="[W] slow"),
            "values",
            "value 1 → 2",
        ),
        (ok("time steps 3"), ok("time steps 4"), "output", "prints time steps 3 → time steps 4"),
        (
            raised("size must be even"),
            raised("the size must be even"),
            "wording",
            "the same error in other words: RuntimeError: size must be even"
            " → RuntimeError: the size must be even",
        ),
        (
            raised("size must be even"),
            raised("out of memory"),
            "exception",
            "raises RuntimeError: size must be even → raises RuntimeError: out of memory",
        ),
        (
            ok("max 1.5 min 0.5"),
            ok("max 9.5 min 0.5"),
            "output",
            "prints max 1.5 min 0.5 → max 9.5 min 0.5",
        ),
        (ok("cudnn 1.5"), ok("cudnn 9.5"), "output", "prints cudnn 1.5 → cudnn 9.5"),
        (
            ok("loss at time step t: 1.5"),
            ok("loss at time step t: 9.5"),
            "output",
            "prints loss at time step t: 1.5 → loss at time step t: 9.5",
        ),
        (ok("used 545 MB"), ok("used 9 MB"), "output", "prints used 545 MB → used 9 MB"),
        (
            ok(),
            ok(stderr=TRACEBACK.format(1)),
            "output",
            "prints nothing → Traceback (most recent call last):",
        ),
        (
            ok(stderr="INFO:root:ok 1"),
            ok(stderr="INFO:root:ok 2"),
            "output",
            "prints INFO:root:ok 1 → INFO:root:ok 2",
        ),
        (raised(stdout="A ok"), raised(stdout="A wrong"), "output", "prints A ok → A wrong"),
        (
            raised("", "SystemExit", exit_code=1, failed_tests=["test_1"]),
            raised("", "SystemExit", exit_code=1, failed_tests=["test_1", "test_2"]),
            "exception",
            "raises SystemExit: exit status 1, failing test_1"
            " → raises SystemExit: exit status 1, failing test_1, test_2",
        ),
        (
            ok(),
            raised("Load failed, \x1b[1mdo this\x1b[0m."),
            "exception",
            "runs to the end → raises RuntimeError: Load failed, do this.",
        ),
        (
            raised(line=3),
            raised(line=9),
            "exception",
            "raises RuntimeError: boom on line 3 → on line 9",
        ),
        (
            raised("module 'torch' has no attribute 'compile'", "AttributeError"),
            ok("1"),
            "missing-api",
            "compile is missing → prints 1",
        ),
        (
            raised("'tuple' object has no attribute 'x'", "AttributeError"),
            ok(),
            "exception",
            "raises AttributeError: 'tuple' object has no attribute 'x' → runs to the end",
        ),
        (
            ok(),
            raised("module 'torch' has no attribute 'gone'", "AttributeError"),
            "exception",
            "runs to the end → raises AttributeError: module 'torch' has no attribute 'gone'",
        ),
    ],
)
def test_the_most_telling_difference(old, new, kind, summary):
    assert only_change(old, new) == (kind, summary)


@pytest.mark.parametrize(
    ("old", "new"),
    [
        (release("1.4.0", "torch 1.4.0"), release("1.10.0+cu102", "torch 1.10.0+cu102")),
        (release("1.4.0", "v1.4, not 1.4.0"), release("1.10.0", "v1.10, not 1.4.0")),
        (
            ok("CUDA: 10.1", known_strings={"cuda": "10.1"}),
            ok("CUDA: 10.2", known_strings={"cuda": "10.2"}),
        ),
        (ok("<Foo at 0x7f12ab34cd56>"), ok("<Foo at 0x55d0aabbcc00>")),
        (ok(TRACEBACK.format(532)), ok(TRACEBACK.format(550))),
        (built("Built with:\n  - GCC 7.3\n"), built("Built with:\n  - C++ 17\n  - X\n")),
        (
            ok("abc1234", setting=Setting(commit="abc1234ff")),
            ok("9876fed", setting=Setting(commit="9876fed00")),
        ),
        (ok(" 10%\r100% 9/9"), ok("100% 9/9")),
        (ok("1.00000001"), ok("0.99999999")),
        (ok("tensor([1., 2.])"), ok("tensor([1.,\n 2.])")),
        (ok("[1.0, 0.0]"), ok("[1.0, -1.1e-16]")),
        (ok("", [1, 3], strides=[3, 1]), ok("", [1, 3], strides=[1, 1])),
        (ok("", [2], values=[math.nan, 1.0]), ok("", [2], values=[math.nan, 1.000001])),
        (ok("", [1], "float16", values=[1.0]), ok("", [1], "float16", values=[1.001])),
        (CRASHED, Run(status="crashed", signal="SIGABRT")),
        (raised("no index at /src/aten/Ops.cpp:41"), raised("no index at /src/aten/Ops.cpp:57")),
    ],
)
def test_what_is_no_difference(old, new):
    assert Comparator().difference(old, new) is None


def test_a_short_version_is_noise_only_where_it_is_the_releases_own():
    def run(place, setup):
        setting = Setting(python="3.8.0", packages={"torch": setup.version})
        return ok(f"1.{place}\n1.3", setting=setting)

    assert changes(simulate(6, run)) == []


def test_only_the_most_telling_difference_is_followed():
    search = simulate(9, lambda place, _: ok(str(place), [place >= 5]))
    assert changes(search) == [(4, 5)]


def test_an_end_that_lacks_the_api_does_not_hide_the_change():
    absent = raised("f() got an unexpected keyword argument 'mode'", "TypeError")
    search = simulate(9, lambda place, _: absent if place < 2 else ok(shape=[place >= 6]))
    assert changes(search) == [(1, 2), (5, 6)]


@pytest.mark.parametrize(
    "noise",
    [
        lambda dice: f"loss {dice.random()}",
        lambda dice: str([dice.randrange(2) for _ in range(300)]),
        lambda dice: "".join(dice.choices("abcdefgh", k=8)),
        lambda dice: dice.choice(["heads", "tails"]),
        lambda dice: str(dice.randrange(3)),
    ],
)
@pytest.mark.parametrize("real", [False, True])
def test_random_output_neither_makes_nor_hides_a_change(noise, real):
    for seed in range(2):
        dice = random.Random(seed)
        search = simulate(8, lambda place, _, d=dice: ok(f"{noise(d)}\n{real and place >= 3}"))
        assert changes(search) == [(2, 3)] * real


def test_an_error_that_is_zero_in_one_release_only():
    dice = random.Random(0)
    search = simulate(8, lambda place, _: ok(f"diff {(1 + dice.random()) * (place >= 3)}"))
    assert changes(search) == [(2, 3)]


def seeded(drawn, result, **question):
    """A script that seeds itself and prints `result` of a number that depends on `drawn`."""
    dice = random.Random(0)

    def run(place, setup):
        number = dice.random() if setup.seeding == "shifted" else drawn(place)
        draws = str(drawn(place)) if setup.seeding == "fixed" else None
        return ok(str(result(place, number)), draws=draws, chance=["torch"])

    return simulate(8, run, **question).findings()


def test_a_changed_initialiser_is_no_change():
    found = seeded(lambda place: 0.25 + (place >= 3) / 2, lambda _, number: number)
    assert not found.changes
    assert "random numbers" in doubt(found)


def test_a_verdict_that_depends_on_the_initialiser_is_no_change():
    assert not seeded(lambda place: 0.25 + (place >= 3) / 2, lambda _, number: number > 0.5).changes


@pytest.mark.parametrize("everything", [False, True])
def test_random_values_count_when_the_draws_are_the_same(everything):
    (change,) = seeded(
        lambda _: 0.25, lambda place, number: number + (place >= 3), everything=everything
    ).changes
    assert (change.before, change.after, change_text(change)) == (
        "1.2.0",
        "1.3.0",
        "prints 0.25 → 1.25",
    )


def test_a_timeout_close_to_the_running_time_is_not_a_hang():
    found = simulate(2, lambda place, _: HUNG if place else ok(seconds=25)).findings()
    assert not found.changes
    assert "--timeout" in doubt(found)


@pytest.mark.parametrize("question", [{}, {"metric": "time"}])
def test_two_timeouts_are_not_no_change(question):
    assert "--timeout" in doubt(simulate(3, lambda *_: HUNG, **question).findings())


def test_an_untestable_newest_release_is_not_no_change():
    found = simulate(4, lambda place, _: SKIPPED if place == 3 else ok()).findings()
    assert doubt(found) == "1.0.0 and 1.2.0 agree, but 1.3.0 can't be tested: no CUDA build"


@pytest.mark.parametrize(
    ("old", "new", "has_child", "is_doubted"),
    [
        ("took 0.1 s", ["took 0.9 s"], False, True),
        ("took 100 ms", ["took 900 ms"], False, True),
        ("took 100 ms", ["took 900 ms", "took 1000 ms"], False, True),
        ("took 100000 us", ["took 500000 us"], True, True),
        ("count 100", ["count 120"], False, False),
        ("count 900", ["count 100"], False, False),
        ("loss 0.1234", ["loss 0.9234"], False, False),
    ],
)
def test_a_number_that_moves_as_the_time_does_blames_nobody(old, new, has_child, is_doubted):
    lines = itertools.cycle(new)

    def run(place, _):
        line, seconds = (next(lines), 0.92) if place else (old, 0.12)
        return ok(line, seconds=seconds + 1, own_seconds=seconds, chance=None if has_child else [])

    found = simulate(2, run).findings()
    assert [one.doubt for one in found.doubts] == [PlainDoubt.MAY_BE_TIME] * is_doubted
    assert len(found.changes) == (not is_doubted)
