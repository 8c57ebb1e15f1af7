import pytest

from torchbisect.compare.comparator import Comparator

START = "import torch\na = torch.ones(1)\nb = torch.ones(2, 3)\n"


@pytest.mark.parametrize(
    ("ending", "chosen", "shape"),
    [
        ("print(b.shape)\na + 1", "last expression", [1]),
        ("a.size()", "last expression", [1]),
        ("print(f'{a.shape}')\nc = b", "last shape printed", [1]),
        ("show = lambda: print(torch.ones(4).shape)\nshow()", "last shape printed", [4]),
        ("n = 1", "last tensor assigned", [2, 3]),
        ("def main():\n    c = torch.ones(5)\nmain()", "last tensor assigned", [5]),
        ("raise ValueError", "last tensor assigned", [2, 3]),
    ],
)
def test_the_tensor_to_judge_is_found(run, ending, chosen, shape):
    watched = run(START + ending).watched
    assert (watched.chosen, watched.shape) == (chosen, shape)


def test_a_named_tensor_is_described(run):
    ran = run(START + "print(a.shape)", watch="b * 2", expect="b.shape[0] == 2")
    watched = ran.watched
    assert (watched.shape, watched.dtype, watched.strides) == ([2, 3], "torch.float32", [3, 1])
    assert (ran.values, ran.expected) == ([2.0] * 6, True)


@pytest.mark.parametrize("option", ["watch", "expect"])
def test_an_expression_that_fails_is_recorded(run, option):
    ran = run(START, **{option: "nothing"})
    assert (ran.status, ran.expected) == ("ok", None)
    assert ran.failed_expression.option == f"--{option}"
    assert ran.failed_expression.error.startswith("NameError")


def test_random_numbers_follow_the_seed(run):
    source = "import random, torch\ntorch.rand(2) + random.random()"
    first, again, other = (run(source, seed=seed).values for seed in (1, 1, 2))
    assert first == again != other


def test_the_order_of_a_set_follows_the_seed(run):
    first, again, other = (run("print(*set('abcdefgh'))", seed=seed).stdout for seed in (1, 1, 2))
    assert first == again != other


def test_a_very_long_expression_still_runs(run):
    assert run("print(" + " + ".join(["1"] * 1200) + ")").stdout == "1200\n"


@pytest.mark.parametrize(
    ("ending", "where"),
    [
        ("x", "[3001]"),
        ("", "[3001]"),
        ("print({'x': x}.copy())\ndel x", "printed on line 5['x'][3001]"),
        ("held = [x]\ndel x\n{'x': (held.pop(), 'text')}", "the last expression['x'][0][3001]"),
        ("losses = x.tolist()\ndel x", "losses[3001]"),
    ],
)
def test_every_element_of_an_array_or_a_container_is_kept(run, ending, where):
    start = "import torch\nx = torch.ones(9000)\nx.values[3001] = {}\n"
    if "x" in ending[1:]:  # only the container is to hold it
        start += "y = torch.ones(1)\n"
    old, new = (run(start.format(number) + ending) for number in (1.0, 2.0))
    assert Comparator().difference(old, new).at == where
