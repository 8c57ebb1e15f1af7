"""`torchbisect diff` on tiny wheels. A line that must be listed says so in a comment."""

import re
import textwrap

import pytest

from support import wheel
from support.wheels import pytest_wheel, torch

LIB = """
import os, random, warnings
import numpy as np

NEW = {new}
__version__ = "{version}"

def pick(old, new):
    return new if NEW else old

def ramp(size):
    values = np.arange(size, dtype=float)
    values[size // 2 + 1] += NEW
    return values

def narrow(values):
    return values.astype(pick("int64", "int8"))

def view(values):
    return values.copy() if NEW else values[:]

def tidy(values):
    if NEW:
        values.sort()

def late(n):
    return n + (NEW and n == 2345)

def warn():
    if NEW:
        warnings.warn("it will change", FutureWarning)

def strict():
    if NEW:
        raise KeyError("gone")

def third(x):
    return x / 3 + NEW * 1e-16

def label():
    return pick("Ada Lovelace", "Grace Hopper")

def banner():
    return f"lib {{__version__}} rounds {{pick('up', 'down')}}"

def draw():
    return random.random() + NEW

def coin():
    return (os.urandom(1)[0] * 0 + NEW) % 2

def save(name):
    with open(name, "w") as file:
        file.write(pick("1.50", "1.5"))

def call_back(function):
    function(pick(None, False))

class Model:
    id, empty = pick(1, 2), NEW

    def fit(self, value):
        self.value = value

    def predict(self):
        return self.value
"""
APP = """
import os, tempfile, threading, time, uuid
import lib
from lib import np

def whole():
    values = lib.ramp(100_000)  # values
    return values.sum() + 1

def dtype():
    small = lib.narrow(np.array([100, 100]))  # dtype
    return (small + small).tolist()

def shape():
    return lib.pick([1, 2], [1, 2, 3])  # shape

def aliased():
    values = np.zeros(3)
    part = lib.view(values)
    part[0] = 7  # mutation
    return values

def argument():
    values = [2, 1]
    lib.tidy(values)  # mutation
    return values

def hot():
    total = 0
    for n in range(3000):
        total += lib.late(n)  # values
    return total

def warned():
    lib.warn()  # warnings

def caught():
    try:
        lib.strict()  # exception
    except KeyError:
        return "fallback"

def hidden_state():
    model = lib.Model()
    model.fit(lib.pick(5, 6))  # values
    return model.predict()

def named_like_the_undefined():
    model = lib.Model()
    first = model.id  # values
    return first, lib.Model().empty  # values

def beside_the_version():
    return lib.banner()  # values

def through_a_file():
    with open("out.txt", "w") as file:
        file.write(lib.label())  # values
    with open("out.txt") as file:
        return len(file.read().split()[0])

def saved():
    lib.save("saved.txt")  # mutation

class Holder:
    def __init__(self):
        self.table = {"a": lib.narrow(np.array([1])), "b": [2, 1]}  # dtype

    def tidy(self):
        return lib.pick(self.table["b"], [1, 2])  # values

def beside_another():
    return Holder().tidy()

def chained():
    return (
        np.ones(2)
        .astype(lib.pick("float32", "float32"))
        .round(lib.pick(0, 0))
        .__add__(lib.pick(1, 2))  # values
    )

def noise():
    started = time.perf_counter()
    names = uuid.uuid4().hex, os.getpid(), tempfile.mkdtemp(), repr(object()), np.__file__
    return time.perf_counter() - started, names, lib.draw(), lib.coin(), np.empty(500)

def harmless():
    lib.call_back(lambda deep: bool(deep))
    return f"{lib.third(1.0)}", lib.__version__.split(".")

def threaded():
    thread = threading.Thread(target=lambda: lib.pick(1, 2))
    thread.start()
    thread.join()

def never_called():
    return lib.pick(1, 2)
"""
CASES = [name for name in re.findall(r"\ndef (\w+)", APP) if name != "never_called"]
TESTS = "import app\n" + "".join(f"def test_{name}():\n    app.{name}()\n" for name in CASES)
SIDES = "--from", "old.txt", "--to", "new.txt"


@pytest.fixture
def project(torchbisect, index, monkeypatch):
    monkeypatch.setenv("PYTEST_DISABLE_PLUGIN_AUTOLOAD", "1")
    for version in ("1.0", "2.0", "3.0"):
        source = LIB.format(new=version == "3.0", version=version)
        index.add(wheel("lib", version, {"lib/__init__.py": source}))
    index.add(pytest_wheel())  # it also brings numpy
    torchbisect.write("lib==1.0\npytest\n", "old.txt")
    torchbisect.write("lib==3.0\npytest\n", "new.txt")
    torchbisect.write(APP, "app.py")
    torchbisect.write(TESTS, "test_app.py")
    return torchbisect


def test_each_origin_is_listed_once_and_nothing_else(project):
    outputs = "--json", "r.json", "--markdown", "r.md"
    ran = project("diff", *SIDES, "--command", "pytest", *outputs)
    assert ran.code == 0, ran
    marked = enumerate(textwrap.dedent(APP).splitlines(), 1)
    expected = [(n, line.partition("# ")[2]) for n, line in marked if "# " in line]
    found = ran.result["differences"]
    assert [(one["line"], one["kind"]) for one in found] == expected, ran
    assert {one["file"] for one in found} == {"app.py"}
    assert f"17 lines of your code get other results. All {len(CASES)} tests pass" in ran.stdout

    whole, dtype = found[:2]
    assert (whole["where"], whole["before"], whole["after"]) == ("[50001]", "50001", "50002")
    assert whole["tests"] == ["test_app.py::test_whole"]
    assert whole["follows"] == 2
    assert "module" not in whole
    assert (dtype["before"], dtype["after"]) == ("int64", "int8")
    assert dtype["effect"].startswith("200 → -56")
    notes = " ".join(ran.result["notes"])
    assert re.search(r"lines of your code that compute something, 1 \(\d+%\) never ran", notes)
    assert "Other threads were not traced" in notes
    assert "only by rounding" in notes
    for name in ("r.json", "r.md", "pytest-bisect.html"):
        text = (project.folder / name).read_text("utf-8")
        assert "lib.ramp(100_000)" in text
        assert "Lovelace" not in text


def test_equal_sides_have_no_difference(project):
    project.write("import app\nprint(app.noise()[0], app.whole())\n")
    ran = project("diff", "repro.py", "--from", "old.txt", "--to", "old.txt", "--json", "-")
    assert (ran.code, ran.result["differences"]) == (1, []), ran


def test_the_command_of_a_line_finds_its_release(project):
    project.write("import lib\ndef hidden():\n    lib.pick('a', 'b').upper()\nhidden()\n")
    releases = "--package", "lib", "--from", "1.0", "--to", "3.0", "--with", "pytest"
    (found,) = project("diff", "repro.py", *releases, "--json", "-").result["differences"]
    words = found["command"].split()[1:]
    ran = project(*words, "--repeat", 1, "--no-commits", "--json", "-")
    assert ran.edges == [("2.0", "3.0")]


@pytest.mark.parametrize(
    "words",
    [("deps", *SIDES), ("--package", "lib", "--from", "2.0", "--with", "pytest")],
)
def test_a_suite_that_shows_no_change_gets_its_new_warning_and_the_command(project, words):
    project.write("import lib\ndef test_it():\n    lib.warn()\n", "test_one.py")
    suite = "--command", "pytest test_one.py", "--exit-code"
    ran = project(*words, *suite, "--repeat", 1, "--json", "-")
    assert ran.code == 1, ran
    assert "FutureWarning: it will change" in " ".join(ran.result["notes"])
    sides = " ".join(SIDES) if "deps" in words else "--from 2.0 --to 3.0 --package lib"
    assert ran.result["commands"][0]["text"].startswith(f"torchbisect diff {sides} ")


def test_a_workload_that_fails_early_is_no_agreement(project):
    project.write("raise OSError('no data')\n")
    ran = project("diff", "repro.py", *SIDES)
    assert ran.code == 3, ran
    assert "ends early" in ran.stdout


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("--from", "old.txt", "--to", "3.0"), "Only one of old.txt and 3.0 is a release"),
        (("--from", "old.txt", "--package", "lib"), "old.txt is not a release of lib"),
    ],
)
def test_sides_of_two_kinds_are_refused(project, words, message):
    ran = project("diff", "app.py", *words)
    assert ran.code == 2
    assert message in ran.stderr


NN = """
NEW = __version__ != "1.0"
Tensor.grad_fn, Tensor.data, Tensor.clone = None, property(Tensor.detach), Tensor.cpu
Tensor.copy_ = lambda self, other: setattr(self, "values", other.values)

class Module:
    def __call__(self, x):
        return self.forward(x)

    def named_modules(self):
        return [("", self), *((n, m) for n, m in vars(self).items() if isinstance(m, Module))]

    def named_parameters(self):
        return [(n, m.weight) for n, m in self.named_modules() if hasattr(m, "weight")]

class Scale(Module):
    def __init__(self):
        self.weight = rand(4) * (0.5 if NEW else 1) + 1

    def forward(self, x):
        return x * self.weight

class Grow(Module):
    def forward(self, x):
        return x * (1 + NEW * 3e-6)

import sys
nn = sys.modules["torch.nn"] = type(sys)("torch.nn")
vars(nn).update(Module=Module, Scale=Scale, Grow=Grow)
"""
MODEL = """
import torch

class Net(torch.nn.Module):
    def __init__(self):
        self.first, self.second = torch.nn.Scale(), torch.nn.Grow()

    def forward(self, x):
        return self.second(self.first(x))

net, x = Net(), torch.ones(4)
for step in range(10):
    x = net(x)
    print(f"{x.sum().item():.9f}")
"""


def test_a_model_gets_the_same_weights_and_a_drift_table(torchbisect, index):
    index.add(torch("1.0", NN), torch("2.0", NN))
    ran = torchbisect("diff", torchbisect.write(MODEL), "--from", "1.0", "--json", "r.json")
    assert ran.code == 0, ran
    (first,) = ran.result["differences"]
    assert (first["line"], first["module"]) == (9, "second: Grow")
    assert first["error"] == pytest.approx(3e-6, rel=0.01)
    drift = {layer["module"]: layer for layer in ran.result["drift"]}
    assert drift["first: Scale"]["errors"][0] == 0
    assert drift["Net"]["errors"] == pytest.approx([3e-6 * n for n in range(1, 11)], rel=0.01)
    assert "outgrows the rounding of float32 at step 3" in ran.stdout
    assert "The largest drift of an output is 3.0e-05 of its size, at step 9" in ran.stdout
    assert "<polyline" in (torchbisect.folder / "repro-bisect.html").read_text("utf-8")
