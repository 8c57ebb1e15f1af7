"""Every element counts, from the agent's writer to the first difference."""

from collections import namedtuple

import numpy as np
import pytest

from torchbisect.agent import reader
from torchbisect.compare import values
from torchbisect.model import blobs
from torchbisect.model.records import Run


def holding(value):
    return Run(status="ok", container=values.stored(value))


def difference(old, new):
    found = next(values.differences(holding(old), holding(new)), None)
    return found and (
        found.at.removesuffix(f" {found.aspect}"),
        found.aspect,
        found.before,
        found.after,
    )


def test_one_element_among_millions_is_found_in_any_layout():
    old = np.ones((1500, 1001), "float32")
    new = np.asfortranarray(old)
    assert difference(old, new) is None
    new[1234, 567] = 2
    assert difference(old, new) == ("[1234, 567]", "values", "1", "2")


Point = namedtuple("Point", "x y")
HIDDEN = [False, True]


@pytest.mark.parametrize(
    ("old", "new", "found"),
    [
        ({"a": [1, np.ones(2)]}, {"a": [1, np.r_[1.0, 2]]}, ("['a'][1][1]", "values", "1", "2")),
        ({"a": 1.0, "b": 2}, {"b": 2, "a": 1.0000000001}, None),
        ([0.5] * 9000, [0.5] * 8999 + [1], ("[8999]", "values", "0.5", "1")),
        ([2**70], [2**70 + 1], ("[0]", "values", str(2**70), str(2**70 + 1))),
        (Point(np.ones(2), 1), Point(np.ones(3), 1), ("[0]", "shape", "[2]", "[3]")),
        ([np.ones(1, "f4")], [np.ones(1, "f8")], ("[0]", "dtype", "float32", "float64")),
        ({"a": 1, "b": 2}, {"b": 2}, ("['a']", "shape", "[]", "")),
        ({"b": 2}, {"a": 1, "b": 2}, ("['a']", "shape", "", "[]")),
        (np.array(["x", "y"]), np.array(["x", "z"]), ("[1]", "values", "'y'", "'z'")),
        (np.array([object()]), np.array([object()]), None),
        (np.array([1j]), np.array([2j]), ("[0]", "values", "0+1j", "0+2j")),
        (np.array([2**60]), np.array([2**60 + 1]), ("[0]", "values", f"{2**60}", f"{2**60 + 1}")),
        (np.ma.array([1, 2], mask=HIDDEN), np.ma.array([1, 3], mask=HIDDEN), None),
        (np.zeros(1, "i4,i4"), np.ones(1, "i4,i4"), ("['f0'][0]", "values", "0", "1")),
        ({"label": "a", "x": 1}, {"label": "b", "x": 1}, ("['label']", "values", "'a'", "'b'")),
        (np.array(["a", 0.3], object), np.array(["a", 0.1 + 0.2], object), None),
        (["a", 0.3], ["a", 0.4], ("[1]", "values", "0.3", "0.4")),
        (["a", None], ["a", "None"], ("[1]", "values", "None", "'None'")),
    ],
)  # fmt: skip
def test_containers_and_odd_arrays(old, new, found):
    assert difference(old, new) == found


def test_a_nan_anywhere_is_seen():
    array = np.ones(1_000_000)
    assert not values.nonfinite(holding({"x": array}))
    array[765_432] = np.nan
    assert values.nonfinite(holding({"x": array}))


def test_a_run_with_only_a_sample_is_compared_by_that():
    old, new = (Run(status="ok", values=[1.0, last]) for last in (2.0, 3.0))
    assert next(values.differences(old, new)).after == "3"


def test_sums_of_blocks_still_show_one_element(tmp_path):
    def summed(value):
        path = tmp_path / str(value.sum())
        assert reader.Writer(str(path), room=0).write("x", value)
        return blobs.put([path.read_bytes()])

    old, new = np.ones((2, 3, 5000), "uint8")
    new[2, 4999] = 2
    (found,) = values.mismatches(summed(old), summed(new))
    assert (found.at, found.before) == ("x of shape [3, 5000], sum of block [14]", "664")
