import pytest

from support import torch, wheel
from support.history import EDGE, ENDS, QUICK, history


@pytest.mark.parametrize(
    "source",
    [
        "import time\nprint(torch.__version__, torch.__file__, object(), time.time(), id(torch))",
        "import os\nprint(torch.rand(3), os.urandom(4).hex())\ntorch.randn(2)",
        "torch.manual_seed(0)\nprint(torch.rand(2))",
    ],
    ids=["versions, times and addresses", "random values", "another generator"],
)
def test_noise(torchbisect, index, source):
    other = "def manual_seed(seed):\n    _random.seed(seed + 1)"
    index.add(torch("1.1.0"), torch("1.2.0", other))
    ran = torchbisect(torchbisect.write(f"import torch\n{source}"), *ENDS, "--repeat", "4")
    assert (ran.code, ran.edges) == (3 if "seed" in source else 1, []), ran


def test_the_order_of_a_set_stays_noise_when_the_draws_are_fixed(torchbisect, index):
    index.add(torch("1.1.0", "NAMES = 'abcdefgh'"), torch("1.2.0", "NAMES = 'hgfedcba'"))
    script = torchbisect.write("import torch\nprint(*set(torch.NAMES))")
    ran = torchbisect(script, *ENDS, "--no-explain", "--repeat", "5")
    assert (ran.code, ran.edges) == (1, []), ran


@pytest.mark.parametrize(
    "source",
    [
        "import random\nassert random.random() < 0.5",
        "import os\nos.remove('left') if os.path.exists('left') else (open('left', 'w'), 1 / 0)",
    ],
    ids=["a coin toss", "a file left behind"],
)
def test_chance(torchbisect, index, source):
    index.add(*history())
    ran = torchbisect(torchbisect.write(f"import torch\n{source}"), *ENDS, "--in-place")
    assert (ran.code, ran.edges) == (3, []), ran
    assert "flaky" in ran.result["summary"]


def test_a_failure_on_one_side_only_is_located(torchbisect, index):
    index.add(*history())
    script = torchbisect.write(
        "import random, torch\nassert not torch.NEW or random.random() > 0.5"
    )
    ran = torchbisect(script, *ENDS, "--no-explain")
    assert ran.edges == EDGE, ran
    old, new = ran.result["probes"]
    assert old["failures"] == 0 < new["failures"] < new["runs"]


def test_a_typo(torchbisect, index):
    index.add(*history())
    ran = torchbisect(torchbisect.write("import torch\ntorch.onez(1)"), *ENDS, *QUICK)
    assert ran.code == 1, ran
    assert ran.stdout.startswith("Not a regression in this range: it raises AttributeError")


@pytest.mark.own_cache
def test_a_missing_module(torchbisect, index):
    index.add(*history())
    ran = torchbisect(torchbisect.write("import torch, tvm"), *ENDS)
    assert (ran.code, ran.edges) == (3, []), ran
    assert "tvm, which is not installed: add its package with --with" in ran.stdout
    assert not any("tvm" in line for line in index.requests)


def test_an_assertion_on_numpys_version(torchbisect, index):
    index.add(torch("1.1.0"), wheel("numpy", "1.16.0"), uploaded="2019-05-01")
    index.add(torch("1.2.0"), wheel("numpy", "1.17.0"), uploaded="2019-08-01")
    script = torchbisect.write("import numpy, torch\nassert numpy.__version__ < '1.17'")
    ran = torchbisect(script, *ENDS, "--repeat", "1")
    assert (ran.code, ran.edges) == (3, []), ran
    assert "the cause is numpy, not torch" in ran.stdout


def test_a_failed_install(torchbisect, index):
    index.add(torch("1.1.0"), torch("1.2.0", requires=["nowhere"]))
    ran = torchbisect(torchbisect.write("import torch"), *ENDS)
    assert (ran.code, ran.edges) == (3, []), ran
    assert "nowhere" in ran.stdout
