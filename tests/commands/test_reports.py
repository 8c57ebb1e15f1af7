"""Reports as people write them, with no option that a reader could work out."""

import json
import shutil
from pathlib import Path

import pytest

from support import torch, wheel
from support.history import QUICK
from torchbisect.cli.commands.inference import with_package
from torchbisect.cli.commands.resources import Resources
from torchbisect.model.errors import InputError
from torchbisect.model.progress import Progress
from torchbisect.options import Options
from torchbisect.workload import load

REPORTS = Path(__file__).parents[1] / "data" / "reports"
PARSE = """
import warnings
__all__ = ["parse"]
class InvalidVersion(ValueError): pass
def parse(text):
    if text[0].isalpha():
        {}
    return text
"""
WARN = "warnings.warn('legacy', DeprecationWarning)"
RAISE = "raise InvalidVersion(text)"
PACKAGING = {"20.4": "pass", "20.5": WARN, "21.3": WARN, "22.0": RAISE, "23.0": RAISE}


@pytest.fixture(autouse=True)
def _releases(index):
    for version, line in PACKAGING.items():
        files = {"packaging/__init__.py": "", "packaging/version.py": PARSE.format(line)}
        index.add(wheel("packaging", version, files))
    for name, versions in {"numpy": ("1.4.0", "2.0.0"), "pandas": ("1.2.0", "2.2.0")}.items():
        index.add(*(wheel(name, version) for version in versions))
    index.add(torch("1.4.0"), torch("1.6.0"))


def ask(torchbisect, name, *options):
    shutil.copy(REPORTS / name, torchbisect.folder)
    return torchbisect(name, *options)


@pytest.mark.parametrize(
    ("name", "edge"),
    [
        ("other_package.md", ("21.3", "22.0")),
        ("star_import.md", ("21.3", "22.0")),
        ("bare_versions.md", ("20.4", "20.5")),
    ],
)
def test_the_package_and_the_release(torchbisect, name, edge):
    ran = ask(torchbisect, name, *QUICK)
    assert (ran.result["package"], ran.edges) == ("packaging", [edge]), ran
    assert ran.stderr.startswith("Bisecting packaging, the only package that"), ran
    assert ("Following this difference: 20.4 warnings none" in ran.stderr) == ("20.5" in edge), ran
    assert not any("torch" in probe["packages"] for probe in ran.result["probes"])


@pytest.fixture
def infer(tmp_path, index):
    def package_of(text, name="issue.md", **given):
        (tmp_path / name).write_text(text)
        options = Options(package="", index=index.url, **given)
        with Resources(options, Progress()) as resources:
            return with_package(resources, load(str(tmp_path / name), package=""), options)

    return package_of


def issue(imports, prose=""):
    return f"# A bug\n\n```python\nimport {imports}\nprint(1)\n```\n\n{prose}\n"


@pytest.mark.parametrize(
    ("text", "options", "package"),
    [
        (issue("torch, numpy, pandas"), {}, "torch"),
        (issue("torch, numpy", "PyTorch version: 1.6.0\n[pip3] numpy==2.0.0"), {}, "torch"),
        (issue("torch, numpy", "It stopped working with numpy 2.0."), {}, "numpy"),
        (issue("torch, numpy"), {"from_": "1.4", "to": "2.0"}, "numpy"),
        (issue("numpy, pandas"), {}, "pandas"),
        (issue("torch, pandas", "Fine in 1.2.0, and wrong in 2.2.0."), {}, "pandas"),
        (issue("torch, pandas", '  File "site-packages/pandas/a.py", line 1'), {}, "pandas"),
        (issue("torch, pandas"), {"with_": ("torch",)}, "pandas"),
        (issue("torch, pandas"), {"repo": "https://example.org/pandas.git"}, "pandas"),
        (issue("pandas", "It broke when I went to numpy 2.0."), {}, "numpy"),
        (issue("pandas", "I have numpy 2.0, and it began in 2.2.0."), {}, "pandas"),
        (issue("some_lib, numpy", "I have some-lib 0.3."), {}, "some-lib"),
    ],
)
def test_inference(infer, text, options, package):
    chosen = infer(text, **options)
    assert chosen.options.package == package
    assert package not in chosen.workload.requirements


@pytest.mark.parametrize(
    ("text", "message"),
    [
        (issue("pandas, scipy"), "uses pandas and scipy, and nothing says which"),
        (issue("tvm, numpy"), "imports tvm, and an import's name need not be"),
        (issue("packaging", "It works in 3.0.4, not in 3.0.5."), "no releases of packaging"),
        (issue("os"), "imports no package"),
    ],
)
def test_a_choice_that_stays_open_is_refused(infer, text, message):
    with pytest.raises(InputError, match=message):
        infer(text)


@pytest.mark.parametrize(
    ("bounds", "headline"),
    [
        (("--from", "1.0", "--to", "1.1"), "Broke in brief 1.1, fixed in 1.4: raises KeyError: 1."),
        (("--to", "1.4"), "Broke in brief 1.1, fixed in 1.4: raises KeyError: 2."),
        (("--to", "1.6"), "Broke in brief 1.6, still broken in the newest: raises IndexError"),
    ],
)
def test_the_life_of_a_bug(torchbisect, index, bounds, headline):
    values = ["1", "{}[1]", "{}[1]", "{}[2]", "1", "1", "[][0]", "[][0]"]
    for minor, value in enumerate(values):
        index.add(wheel("brief", f"1.{minor}", {"brief.py": f"def f():\n    return {value}\n"}))
    script = torchbisect.write("import brief\nbrief.f()")
    ran = torchbisect(script, "--package", "brief", *bounds, "--repeat", "1", "--no-commits")
    assert ran.stdout.startswith(headline), ran
    assert ran.stdout.count("Broke in") == 1


@pytest.fixture
def jinja(index):
    escape = "def soft_unicode(text): return text"
    template = """from markupsafe import soft_unicode
class Template(str):
    def render(self, n): return self.replace("{{ n }}", str(n))
"""
    for version, day in {"2.11.2": "2020-04-13", "2.11.3": "2021-01-31"}.items():
        index.add(
            wheel("jinja2", version, {"jinja2.py": template}, requires=["markupsafe"]), uploaded=day
        )
    history = {"1.1.1": "2019-02-24", "2.0.1": "2021-05-18", "2.1.0": "2022-02-18"}
    for version, day in history.items():
        source = escape if version < "2.1" else ""
        index.add(wheel("markupsafe", version, {"markupsafe.py": source}), uploaded=day)


def test_a_bug_that_needs_the_reporters_packages(torchbisect, jinja):
    ran = ask(torchbisect, "listed_pins.md", *QUICK)
    assert ran.stdout.startswith("The cause is markupsafe 2.0.1 → 2.1.0"), ran
    assert (ran.code, ran.edges) == (0, [("2.0.1", "2.1.0")])
    assert ran.result["command"].startswith("torchbisect listed_pins.md --package jinja2")


def test_a_dependency_that_only_a_sentence_names(torchbisect, jinja):
    text = issue("jinja2", "Seen on 2.11.2 and 2.11.3, since markupsafe 2.1.0.")
    text = text.replace("A bug", "ImportError: cannot import name")
    ran = torchbisect(torchbisect.write(text, "a.md"), *QUICK)
    assert ran.stdout.startswith("The cause is markupsafe 2.0.1 → 2.1.0"), ran


@pytest.mark.parametrize("bounds", [(), ("--from", "2.3", "--to", "2.5")])
def test_a_yanked_release_that_the_text_does_not_name(torchbisect, index, bounds):
    for version in ("2.3", "2.4", "2.5"):
        files = {"yarl.py": f"NEW = {version} > 2.3"}
        index.add(wheel("yarl", version, files), yanked=version == "2.4")
    text = "Since 2.5:\n```python\nimport yarl\nprint(yarl.NEW)\n```"
    ran = torchbisect(torchbisect.write(text, "a.md"), *bounds, *QUICK)
    assert ran.edges == [("2.3", "2.4")], ran


def test_a_fragment_gets_its_names_from_the_package(torchbisect, index):
    for version in ("3.0", "3.1"):
        source = f"def Schema(): return {version} > 3"
        index.add(wheel("marshmallow", version, {"marshmallow.py": source}))
    text = "Since marshmallow 3.1:\n```python\nprint(Schema())\n```"
    ran = torchbisect(torchbisect.write(text, "a.md"), *QUICK)
    assert ran.edges == [("3.0", "3.1")], ran
    assert ran.result["script"]["source"].startswith("from marshmallow import Schema\n")


def test_with_no_version_the_reports_exception_is_sought(torchbisect, index):
    values = ["1", "1", "int('x')", "int('x')", "1", "1", "2"]
    for minor, value in enumerate(values):
        index.add(wheel("yarl", f"1.{minor}", {"yarl.py": f"def f():\n    return {value}\n"}))
    text = "```\nimport yarl\nprint(yarl.f())\n```\nValueError: invalid literal for int()"
    ran = torchbisect(torchbisect.write(text, "a.md"), "--repeat", "1", "--no-commits")
    assert ran.stdout.startswith("Broke in yarl 1.2, fixed in 1.4"), ran


def test_triage_names_the_dependency_too(torchbisect, jinja):
    ran = torchbisect("triage", str(REPORTS / "listed_pins.md"), "--out", "out", *QUICK)
    assert ran.code == 0, ran
    assert "markupsafe" in (torchbisect.folder / "out" / "index.html").read_text("utf-8")
    result = json.loads((torchbisect.folder / "out" / "listed_pins.json").read_bytes())
    assert result["summary"].startswith("The cause is markupsafe 2.0.1 → 2.1.0")


@pytest.mark.parametrize(
    "code", ["import yarl\nyarl.join()\nlen('a')\n", "import yarl\nurl = yarl.join()\n"]
)
def test_a_result_that_nothing_prints_is_compared(torchbisect, index, code):
    source = "class URL(Exception): pass\ndef join(): return URL({!r})"
    index.add(*(wheel("yarl", v, {"yarl.py": source.format(v < "2")}) for v in ("1.0", "2.0")))
    ran = torchbisect(torchbisect.write(f"```python\n{code}```", "a.md"), "--repeat", "1")
    assert (ran.edges, ran.result["script"]["source"]) == ([("1.0", "2.0")], code), ran
    assert "URL(True) → URL(False)" in ran.result["summary"], ran


def test_with_bounds_it_points_to_them(torchbisect, jinja):
    bounds = "--package", "jinja2", "--from", "2.11.2", "--to", "2.11.3"
    ran = ask(torchbisect, "listed_pins.md", *bounds, *QUICK)
    assert ran.code == 3, ran
    assert "the cause is not jinja2, but the report's markupsafe 2.1.0" in ran.stdout
    assert "--from" not in ran.result["commands"][0]["text"]


def test_a_shrunk_script_stands_above_its_own_results(torchbisect, index):
    source = """class array(list):
    def __mul__(self, by): return array(number * by for number in list.__iter__(self))
    def __iter__(self): return map({}, list.__iter__(self))
"""
    for version, kind in {"1.26.4": "int", "2.0.0": "float"}.items():
        index.add(wheel("numpy", version, {"numpy.py": source.format(kind)}))
    options = "--from", "1.26.4", "--to", "2.0.0", "--shrink", "--markdown", "-"
    ran = ask(torchbisect, "shrunk_results.py", *options, *QUICK)
    (change,) = ran.result["changes"]
    old, new = change["minimal_outcomes"]
    assert "122" in change["outcomes"][0] and "122" not in old and ".0" in new, ran
    assert f"```\n\n|  | 1.26.4 | 2.0.0 |\n| --- | --- | --- |\n| Result | `{old}` |" in ran.stdout


def test_a_release_that_takes_setuptools_for_granted(torchbisect, index):
    index.add(wheel("setuptools", "50.0", {"pkg_resources.py": ""}))
    for version in ("1.0", "2.0"):
        index.add(
            wheel("humanize", version, {"humanize.py": f"import pkg_resources\nN = {version} > 1"})
        )
    ran = torchbisect(torchbisect.write("import humanize\nprint(humanize.N)"), *QUICK)
    assert ran.edges == [("1.0", "2.0")], ran
