"""Ordinary scripts, really run on three releases of a tiny package, get the right verdict."""

import textwrap
from pathlib import Path

import numpy as np
import pytest

from support import Server, wheel
from support.bench import Bench
from torchbisect.report.behaviour import change_text
from torchbisect.report.remarks import remark_text
from torchbisect.search.doubts import PlainDoubt, TooLarge, Unconfirmed
from torchbisect.search.narrowing import ReleaseSearch
from torchbisect.search.question import Question

VERSIONS = "1.0", "1.1", "1.2"
LIBRARY = """
import time
__version__ = {version!r}
version_info = ({version[0]}, {version[2]})

def pick(old, new):
    return new if {new} else old

def gated(old, new):
    return new if __version__ >= "1.2" else old

def work():
    time.sleep(pick(0, 0.06))

class Table:
    def __init__(self, cells):
        self.cells, self.shape = cells, cells.shape

    def __array__(self, *_):
        return self.cells

    def __str__(self):
        return f"table of {{self.cells[0]}} … {{self.cells[-1]}}"

class Text:
    def __init__(self, words):
        self.words = words

    def __repr__(self):
        return self.words

class Model:
    def __init__(self):
        setattr(self, pick("_cache", "_store"), pick(1, 2))

    def __repr__(self):
        return pick("Model()", "Model(bias=True)")
"""
START = "import lib\nfrom lib import pick\n"
NUMPY = f"import sys; sys.path.append({str(Path(np.__file__).parents[1])!r}); import numpy as np\n"


@pytest.fixture(scope="module")
def bisect(tmp_path_factory):
    server = Server()
    for version in VERSIONS:
        source = LIBRARY.format(version=version, new=version == "1.2")
        server.add(wheel("lib", version, {"lib.py": source}))
    bench = Bench(tmp_path_factory.mktemp("scripts"), server.url)
    candidates = {}

    def search(source, versions=VERSIONS, doubts=(), **question):
        source = textwrap.dedent(source)
        source = START + NUMPY * ("np." in source) + source
        question = Question(repeat=2, cheap=versions, **question)
        search = ReleaseSearch("lib", versions, question, None)
        while wanted := search.next():
            setup = next(iter(wanted.choices))
            if setup.version not in candidates:
                candidates[setup.version] = bench.candidate(setup.version, package="lib")
            seed, how = len(search.evidence.of(setup)), vars(setup)
            options = {name: how[name] for name in ("seeding", "control")}
            run = bench.run(candidates[setup.version], source, seed=seed, **options)
            search.evidence.record(setup, run)
        found = search.findings()
        assert found.doubts == [*doubts]
        return {change.after: change_text(change) for change in found.changes}, found

    yield search
    bench.runner.close()
    server.close()


CHANGES = {
    'print("ttl:", pick(30, 60), "seconds")': "prints ttl: 30 seconds → ttl: 60 seconds",
    'print(pick("5s", "5ms"))': "prints 5s → 5ms",
    'print(pick(3.2, 11.5), "m/s")': "prints 3.2 m/s → 11.5 m/s",
    "print(pick(3e-12, 8e-06))": "prints 3e-12 → 8e-06",
    'print(f"{pick(0.0001, 0.0002):.4f}")': "prints 0.0001 → 0.0002",
    "print(pick(1000000.0, 1000090.0))": "prints 1000000.0 → 1000090.0",
    'np.save("a", np.array([1e9, pick(2, 900)], "f4"))': "a.npy [1]: 2 → 900",
    'print(repr(pick("abc", "  abc ")))': "prints 'abc' → '␣␣abc␣'",
    'print(pick("a\\t\\tb", "a\\tb\\t"))': "prints a\\t\\tb → a\\tb\\t",
    """print(f'File "data.csv", line {pick(3, 7)}')""": 'line 3 → File "data.csv", line 7',
    'from uuid import uuid4\nprint(f"model-{uuid4()}-acc{pick(90, 45)}.pt")': "acc90.pt → model-",
    'from uuid import uuid4\nopen(f"model_{uuid4()}_acc{pick(90, 45)}.pt", "w")': "acc45.pt",
    "cells = np.array([pick('a' * 9, 'b' * 9)])": "value [0] <str of 9 characters> →",
    "import time\nt = time.time()\nprint(f'{time.time() - t:.0f} s', pick(9, 4))": "s 9 →",
    "doc = lib.Text(pick('ecilA', 'ydarB')[::-1] + ' owes')": "doc = <str of 10 characters> →",
    "x = pick(2, 3)": "value x = 2 → 3",
    "new = lib.__version__ >= '1.2'\nsame = pick(True, False)": "value same = True → False",
    "def main():\n    x = {'a': [pick(None, lib.Model())]}\nmain()": "main.x['a'] = [None] →",
    "cell = pick('a' * 9, 'b' * 9)": "cell = <str of 9 characters> → <another str of 9 characters>",
    "print(np.arange(5000) * (np.arange(5000) != pick(2000, 0)))\nprint('done')": "[2000] 0 → 2000",
    "a = np.array([250], 'u1') + pick(np.uint8(100), np.int64(100))\nb = np.arange(2)": "94 → 350",
    "import time\nnp.save('a', [time.time(), pick(2, 3)])": "a.npy [1]: 2 → 3",
    'raise TypeError(pick("expected float32", "expected float64"))': "in other words",
    "{}[pick(3, 7)]": "the same error in other words: KeyError: 3 → KeyError: 7",
    "print(lib.__version__, lib.gated(1, 2))": "prints 1.1 1 → 1.2 2",
    "import datetime as d\nprint(d.date.today() + d.timedelta(pick(30, 60)))": "prints 20",
}


@pytest.mark.parametrize("source", CHANGES)
def test_a_change_is_found(bisect, source):
    found, _ = bisect(source, VERSIONS[1:])
    assert CHANGES[source] in found["1.2"]


@pytest.mark.parametrize(
    "source",
    [
        "print(pick(1.0, 1.2))",
        "import pickle\npickle.dump((lib.__version__, pick(1, 2)), open('a.pkl', 'wb'))",
    ],
    ids=["a result that looks like the version", "a result beside the version"],
)
def test_there_is_one_change_and_no_phantom(bisect, source):
    assert list(bisect(source)[0]) == ["1.2"]


@pytest.mark.parametrize(
    "show", ["print({})", "print(f'{{[{}]}}')", "logging.error('%s', {})", "print(lib.Table({}))"]
)
def test_the_middle_of_an_array_that_a_method_prints_is_compared(bisect, show):
    source = f"""
        import logging
        class Report:
            def show(self):
                {show.format("np.arange(5000) * (np.arange(5000) != pick(2000, 0))")}
        Report().show()
    """
    assert "[2000] 0 → 2000" in bisect(source, VERSIONS[1:])[0]["1.2"]


@pytest.mark.parametrize(
    ("shown", "doubts"), [("pick(1.1, 1.2)", [PlainDoubt.MAY_BE_VERSION]), ("lib.__version__", [])]
)
def test_beside_a_child_only_a_control_shows_what_is_a_version(bisect, shown, doubts):
    source = f"import os\nos.system('true')\nprint({shown})"
    assert bisect(source, VERSIONS[1:], doubts)[0] == {}


def test_an_object_without_a_text_of_its_own_is_no_result(bisect):
    make = "type('History', (), {'__module__': pick('lib', 'lib.src')})()"
    assert bisect(f"{make}\nlast = {make}", VERSIONS[1:])[0] == {}


def test_a_time_that_a_child_prints_blames_nobody(bisect):
    source = """
        import subprocess, sys
        child = "import lib, time; t = time.time(); time.sleep(lib.pick(0, 1))"
        subprocess.run([sys.executable, "-c", child + "; print(int(time.time() - t), 's')"])
    """
    doubt = Unconfirmed("1.1", "1.2", PlainDoubt.MAY_BE_TIME)
    assert bisect(source, VERSIONS[1:], [doubt])[0] == {}


def test_a_result_that_a_child_prints_is_a_change(bisect):
    source = "import os\nos.system(f'echo {pick(30, 60)} s')"
    assert "30 s → 60 s" in bisect(source, VERSIONS[1:])[0]["1.2"]


@pytest.mark.parametrize(("place", "doubts"), [("pick(0, 1)", [TooLarge("a")]), ("0", [])])
def test_equal_sums_are_no_proof_of_equal_elements(bisect, place, doubts):
    source = f"a = np.zeros(30_000_001, 'u1')\na[{place}] = 1\nlast = np.ones(2)"
    assert bisect(source, VERSIONS[1:], doubts)[0] == {}


def test_a_failing_test_does_not_stop_the_others(bisect):
    source = """
        import unittest
        class Tests(unittest.TestCase):
            def test_a(self):
                assert False
            def test_b(self):
                assert pick(True, False)
        unittest.main(failfast=True)
    """
    assert "test_b passes → raises" in bisect(source, VERSIONS[1:])[0]["1.2"]


def test_a_releases_own_name_blames_nobody(bisect):
    source = """
        import importlib.metadata, pickle
        version = lib.__version__
        print(version, lib.version_info, tuple(map(int, version.split("."))))
        print(importlib.metadata.version("lib"), lib.__file__)
        pickle.dump({"version": version}, open("model.pkl", "wb"))
        open("model.onnx", "wb").write(b"\\0\\3" + version.encode() + b"\\xff")
        open(f"results-{version}.txt", "w").write("0.9")
    """
    assert bisect(source)[0] == {}


def test_a_flag_that_tells_the_version_blames_nobody(bisect):
    source = """
        is_new = lib.__version__ >= "1.2"
        if is_new:
            assert pick(False, True), "the old release lacks this"
    """
    assert bisect(source, VERSIONS[1:])[0] == {}


def test_a_graph_of_the_scripts_own_objects_is_compared_in_time(bisect):
    source = """
        class Node:
            pass
        nodes = [Node() for _ in range(36)]
        for place, node in enumerate(nodes):
            node.neighbours = [nodes[(place + step) % 36] for step in (1, -1, 6, -6)]
        nodes[30].weight = pick(1, 2)
    """
    assert "weight = 1 → 2" in bisect(source, VERSIONS[1:])[0]["1.2"]


def test_the_clock_blames_nobody(bisect):
    source = """
        import datetime, logging, time, timeit
        start = time.perf_counter()
        lib.work()
        took = round(time.perf_counter() - start, 1)
        print(f"took {took} s, or {took:.0f}", round(timeit.timeit(lib.work, number=1), 1))
        print(datetime.datetime.now(), time.strftime("%H:%M:%S"), time.ctime())
        logging.basicConfig(format="%(asctime)s %(message)s")
        logging.warning("done")
        open(time.strftime("log_%Y%m%d_%H%M%S.txt"), "w").write(f"{took}")
    """
    assert bisect(source, VERSIONS[1:])[0] == {}


def test_variables_that_are_no_results_blame_nobody(bisect):
    source = """
        import os, pathlib, random, tempfile, uuid
        class Mine(lib.Model):
            pass
        module, function, model, mine = lib, pick(len, sum), lib.Model(), Mine()
        held = {"model": model, "axes": np.array([model])}
        where, folder = pathlib.Path(lib.__file__), tempfile.mkdtemp()
        ids = [os.getpid(), id(model), uuid.uuid4(), random.random(), object()]
        freed = np.full(9, pick(1.0, 2.0))
        del freed
        unwritten = np.empty(9)
    """
    assert bisect(source, VERSIONS[1:])[0] == {}


ROUNDING = """
    a, b = np.sin(np.arange(2 * 30 * 30, dtype="f4") ** 2).reshape(2, 30, 30)
    product = sum(np.outer(a[:, k], b[k]) for k in pick(range(30), range(29, -1, -1)))
    print(product[:8], f"{pick(0.12344999, 0.12345001):.4f}")
    np.save("product", product)
"""


def test_rounding_is_no_change_and_its_size_is_given(bisect):
    changes, found = bisect(ROUNDING, VERSIONS[1:])
    assert not changes
    assert "within rounding: by at most" in remark_text(found.notes[0])
    assert 1e-8 < found.notes[0].size < 1e-5


@pytest.mark.parametrize(
    ("numbers", "rtol", "changes"), [("0.1 + 0.2, 0.3", 0, 1), ("1.0, 1.01", 0.02, 0)]
)
def test_the_user_chooses_the_tolerance(bisect, numbers, rtol, changes):
    assert len(bisect(f"print(pick({numbers}))", VERSIONS[1:], rtol=rtol)[0]) == changes
