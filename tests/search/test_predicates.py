import pytest

from support.simulation import changes, doubt, ok, raised, simulate
from torchbisect.compare.predicate import Predicate
from torchbisect.model.errors import InputError


@pytest.mark.parametrize(
    "text",
    [
        *("1,10,26", "[1, 10, 26]", "(1,10,26,)", "1x10x26", "1×10×26", "1 10 26"),
        *("torch.Size([1, 10, 26])", "*,10,*", "1x*x26"),
    ],
)
def test_ways_to_write_a_shape(text):
    assert Predicate(shape=text).holds(ok(shape=[1, 10, 26])) is True
    assert Predicate(shape=text).holds(ok(shape=[1, 10, 26, 1])) is False


@pytest.mark.parametrize(
    "parts",
    [
        {"shape": ""},
        {"shape": "1,a"},
        {"shape": "-1"},
        {"dtype": "32"},
        {"expression": "x =="},
        {"error": "("},
    ],
)
def test_a_malformed_predicate_is_refused(parts):
    with pytest.raises(InputError, match="is not a"):
        Predicate(**parts)


@pytest.mark.parametrize(
    ("parts", "result", "holds"),
    [
        ({"shape": "()"}, ok(shape=[]), True),
        ({"shape": "2"}, ok(), None),
        ({"shape": "2"}, raised(), None),
        ({"dtype": "long"}, ok(shape=[], dtype="torch.int64"), True),
        ({"dtype": "torch.bool", "shape": "2"}, ok(shape=[2], dtype="torch.uint8"), False),
        ({"expression": "x"}, ok(expected=False), False),
        ({"output": "^b$"}, ok("a\nb\n"), True),
        ({"output": "b"}, raised(stdout="b"), True),
        ({"output": "b"}, raised(stderr="print('b')"), None),
        ({"error": "RuntimeError: bo+m"}, raised(), True),
        ({"error": "boom"}, ok(), False),
        ({"error": "boom"}, raised("other"), None),
        ({"error": "boom", "output": "x"}, raised(), False),
        ({"exit_code": True}, raised(), False),
        ({"exit_code": True}, ok(), True),
    ],
)
def test_holds(parts, result, holds):
    assert Predicate(**parts).holds(result) is holds


def test_only_changes_of_the_predicate_are_reported():
    history = [raised(), ok(shape=[1]), ok(shape=[2]), ok(shape=[3]), ok(shape=[3])]
    search = simulate(5, lambda place, _: history[place], predicate=Predicate(shape="3"))
    assert changes(search) == [(2, 3)]
    assert [change.after for change in search.findings().set_aside] == ["1.1.0"]


def test_a_failing_end_does_not_hide_where_the_predicate_held():
    history = [raised(), ok(shape=[1]), ok(shape=[1]), ok(shape=[2]), ok(shape=[2])]
    search = simulate(5, lambda place, _: history[place], predicate=Predicate(shape="1"))
    assert changes(search) == [(0, 1), (2, 3)]


def test_exit_code_125_skips():
    history = [ok(), raised(exit_code=125), raised(exit_code=1)]
    search = simulate(3, lambda place, _: history[place], predicate=Predicate(exit_code=True))
    assert search.findings().changes[0].untested == ["1.1.0"]


def test_nothing_to_judge_is_inconclusive():
    found = simulate(3, lambda *_: ok(), predicate=Predicate(shape="1")).findings()
    assert "--watch" in doubt(found)
