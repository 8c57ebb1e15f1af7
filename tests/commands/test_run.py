import json
from pathlib import Path

import pytest

from support import sandboxed, torch, wheel
from support.history import EDGE, ENDS, QUICK, SCRIPT, VERSIONS, history, pad
from support.waiting import eventually
from torchbisect import workload

RANGE = ("--from", "1.0", "--to", "1.10")


@pytest.fixture(autouse=True)
def _releases(index, torchbisect):
    index.add(*history())
    torchbisect.write(SCRIPT)


@pytest.mark.own_cache
def test_a_whole_bisection(torchbisect):
    ran = torchbisect("repro.py", *RANGE, "--markdown", "note.md", fresh=True)
    assert (ran.code, ran.edges) == (0, EDGE), ran
    assert ran.stdout.startswith("Changed in torch 1.2.0: shape [4] → [6].\n\n1.1.0 → 1.2.0\n")
    assert "torch 1.2.0: shape [6]  (about 1 to go)" in ran.stderr
    (change,) = ran.result["changes"]
    assert (change["kind"], change["untested"]) == ("shape", [])
    assert change["explanation"]["suspects"][0]["function"] == "pad"
    assert [mark["version"] for mark in ran.result["releases"]] == list(VERSIONS)
    assert not any(probe["cached"] for probe in ran.result["probes"])
    for name in ("repro-bisect.html", "note.md"):
        assert "shape [4] → [6]" in (torchbisect.folder / name).read_text("utf-8")

    again = torchbisect("repro.py", *RANGE, "--expect-shape", "4", *QUICK, "--json", "-")
    assert (again.edges, again.result["changes"][0]["explanation"]) == (EDGE, {})
    assert all(probe["cached"] for probe in again.result["probes"])
    assert [probe["holds"] for probe in again.result["probes"]][:3] == [True, True, False]

    (torchbisect.folder / "saved.json").write_text(json.dumps(ran.result))
    rendered = torchbisect("report", "saved.json", "--markdown", "-").stdout
    assert rendered and (torchbisect.folder / "note.md").read_text("utf-8").startswith(rendered)


@pytest.mark.parametrize(
    "predicate",
    [
        ("--expect", "out.shape[0] == 4", "--expect-dtype", "float"),
        ("--watch", "torch.pad(out)", "--expect-shape", "6"),
        ("--expect-output", r"\[6\]"),
    ],
)
def test_predicates(torchbisect, predicate):
    ran = torchbisect("repro.py", *ENDS, *QUICK, *predicate)
    assert ran.edges == EDGE, ran


@pytest.mark.own_cache
def test_ends_that_agree(torchbisect):
    ran = torchbisect("repro.py", "--from", "1.2", "--expect-shape", "9", *QUICK)
    assert ran.code == 1, ran
    assert "holds at neither end: shape [6] in both torch 1.2.0 and 1.10.0" in ran.stdout
    assert "1 release in between was not run" in ran.stdout
    assert "--from 1.2.0 --all" in ran.stdout


def test_all_finds_a_bug_that_came_and_went(torchbisect, index):
    index.add(torch("1.10.0", pad(False)))
    assert torchbisect("repro.py", "--all", *QUICK).edges == [*EDGE, ("1.2.1", "1.10.0")]


def test_a_backward_search_offers_to_look_for_a_fix(torchbisect):
    ran = torchbisect("repro.py", "--to", "v1.2.1", *QUICK)
    assert ran.edges == EDGE, ran
    assert "torchbisect repro.py --from 1.2.0 " in ran.result["commands"][0]["text"]


def test_releases_that_cannot_be_used_make_a_range(torchbisect, index):
    index.add(torch("1.2.0", requires=["nowhere"]), torch("1.2.1", "raise OSError('no libomp')"))
    ran = torchbisect("repro.py", *RANGE, *QUICK)
    assert ran.edges == [("1.1.0", "1.10.0")], ran
    assert ran.result["changes"][0]["untested"] == ["1.2.0", "1.2.1"]
    assert "The answer is a range" in ran.stdout
    assert [p["status"] for p in ran.result["probes"]][2:4] == ["skipped", "skipped"]


def test_standard_input_arguments_and_variables(torchbisect):
    script = "import os, sys\nprint(sys.argv[1:], os.environ['API_TOKEN'], torch.NEW)"
    ran = torchbisect(
        *(
            "-",
            *QUICK,
            "--env",
            "API_TOKEN=hunter2hunter2",
            "--",
            "--to",
            "x",
            "--password=hunter3pw",
        ),
        stdin=script,
        env={"TORCHBISECT_FROM": "1.1", "TORCHBISECT_TO": "1.2.0"},
    )
    assert ran.edges == EDGE, ran
    assert ran.result["probes"][0]["stdout"] == "['--to', 'x', '--password=***'] *** False\n"
    assert "hunter" not in json.dumps(ran.result) + ran.stdout


def test_the_range_that_an_issue_names(torchbisect):
    text = f"It worked in torch 1.1.0.\n\n```python\n{SCRIPT}```\n\nPyTorch version: 1.2.1+cu102\n"
    ran = torchbisect(torchbisect.write(text, "issue.md"), *QUICK)
    assert ran.edges == EDGE, ran
    assert "what the text names: torch 1.1.0 and 1.2.1" in ran.stdout


def test_another_package_with_torch_held_still(torchbisect, index):
    for minor in range(3):
        index.add(wheel("my-lib", f"0.{minor}", {"mylib/__init__.py": f"SIZE = {1 + minor // 2}"}))
    script = torchbisect.write("import torch, mylib\ntorch.ones(mylib.SIZE)", "lib.py")
    ran = torchbisect(
        script, "--package", "My_Lib", "--from", "0.0", "--with", "torch==1.1.0", *QUICK
    )
    assert (ran.result["package"], ran.edges) == ("my-lib", [("0.1", "0.2")]), ran
    assert {probe["packages"]["torch"] for probe in ran.result["probes"]} == {"1.1.0"}


def test_memory(torchbisect):
    script = torchbisect.write("import torch\nblock = b'x' * (10**8 if torch.NEW else 1)")
    ran = torchbisect(script, *ENDS, "--metric", "memory", "--repeat", "2", "--no-explain")
    assert (ran.edges, ran.result["changes"][0]["kind"]) == (EDGE, "memory"), ran
    assert min(ran.result["probes"][1]["samples"]) > 9e7


@pytest.mark.parametrize(
    ("words", "message"),
    [
        (("missing.py",), "missing.py"),
        (("repro.py", "--from", "1.3"), "The nearest are 1.2.0, 1.2.1, 1.10.0"),
        (("repro.py", "--from", "1.2", "--to", "1.1"), "Swap them"),
        (("repro.py", "--from", "1.1", "--to", "1.1"), "holds only torch 1.1.0"),
        (("repro.py", "--expect-shape", "two"), "is not a shape"),
        (("repro.py", "--with", "torch==1.0"), "--package"),
        (("repro.py", "--timeout", "nan"), "above 0"),
        (("repro.py", "--env", "NOT_SET_ANYWHERE"), "NAME=VALUE"),
        (("repro.py", "--report", "repro.py"), "named for two things"),
        (("repro.py", "--expect-output", "a{99999999999999}"), "is not a regular expression"),
        (("repro.py", "--index", "ftp://bob:pa/ssword@127.0.0.1/"), "ftp://***@127.0.0.1/"),
        (("repro.py", "stray"), "unexpected extra argument"),
        (("gpu.py",), "--device cpu"),
    ],
)
@pytest.mark.own_cache
def test_bad_input_is_refused_before_any_download(torchbisect, index, words, message):
    torchbisect.write("import torch\nassert torch.cuda.is_available()", "gpu.py")
    ran = torchbisect(*words, env={"CUDA_VISIBLE_DEVICES": ""})
    assert (ran.code, index.downloads()) == (2, set()), ran
    assert message in ran.stderr
    assert (torchbisect.folder / "repro.py").read_text() == SCRIPT


def test_the_python_api(torchbisect, index):
    import torchbisect as package

    script = torchbisect.folder / "repro.py"
    sources = {"index": index.url, "cache_dir": torchbisect.cache_dir}
    result = package.bisect(script, from_="1.1", to="1.2.0", device="cpu", repeat=1, **sources)
    assert isinstance(result, package.Result)
    assert [(change.before, change.after) for change in result.changes] == EDGE
    assert list(torchbisect.folder.iterdir()) == [script]
    with pytest.raises(ValueError, match="not a release"):
        package.bisect(script, from_="old")
    with pytest.raises(ValueError, match="should be a valid string"):
        package.bisect(script, from_=1.10)


@pytest.mark.parametrize(
    "name", [file.stem for file in (Path(__file__).parents[2] / "repro_templates").glob("*.py")]
)
def test_each_template_is_ready_to_run(torchbisect, name):
    ran = torchbisect("new", name, "mine.py")
    file = torchbisect.folder / "mine.py"
    assert "# EDIT" in file.read_text("utf-8")
    assert "torchbisect mine.py --" in file.read_text("utf-8")
    assert "--from" in ran.stdout
    script = workload.load(str(file))
    assert (script.repairs, script.unknown_imports) == ((), ())


def test_new_lists_and_never_overwrites(torchbisect):
    assert "circular_padding" in torchbisect("new").stdout
    assert torchbisect("new", "dtype").code == 0
    assert torchbisect("new", "dtype", "repro.py").code == 2
    assert (torchbisect.folder / "repro.py").read_text() == SCRIPT
    assert "circular_padding" in torchbisect("new", "circular_pading").stderr


def test_a_closed_pipe_costs_neither_the_report_nor_the_exit_status(torchbisect):
    process = torchbisect.start("repro.py", *ENDS, *QUICK, "-v", fresh=True)
    process.stdout.close()
    process.stderr.close()
    assert process.wait() == 0
    assert "1.2.0" in (torchbisect.folder / "repro-bisect.html").read_text("utf-8")


def test_a_report_path_that_is_a_loop_of_links_is_refused(torchbisect):
    (torchbisect.folder / "loop").symlink_to("loop")
    ran = torchbisect("repro.py", "--report", "loop")
    assert ran.code == 2 and "Can't write loop" in ran.stderr, ran


def test_no_output_shows_part_of_a_secret(torchbisect):
    secret = "Zq81LmXw0Rt5Yb2Nc7Vd4Kf9Hs3Jg6Pa1EuQ"
    source = """
        import os, torch
        key = os.environ["API_KEY"]
        text = f"{'x' * 85}{key}{'y' * 3865}{key}"
        print(text)
        assert not torch.NEW, text
    """
    words = *ENDS, "--env", f"API_KEY={secret}", "--markdown", "-", "-v", "--repeat", "1"
    ran = torchbisect(torchbisect.write(source), *words)
    page = (torchbisect.folder / "repro-bisect.html").read_text("utf-8")
    assert ran.code == 0, ran
    shown = f"{ran} {ran.result} {page}"
    assert [n for n in range(len(secret) - 7) if secret[n : n + 8] in shown] == []


def test_a_newly_failing_test_beside_one_that_always_fails(torchbisect):
    source = """
        import unittest, torch
        class Tests(unittest.TestCase):
            def test_1(self):
                self.fail()
            def test_2(self):
                assert not torch.NEW
        unittest.main()
    """
    ran = torchbisect(torchbisect.write(source), *ENDS, *QUICK)
    assert ran.result["changes"][0]["summary"].endswith("test_2 passes → raises AssertionError")


@pytest.mark.own_cache
def test_every_release_is_downloaded_two_at_a_time(torchbisect, index):
    index.fail("GET /files/torch-1.2.0", "stall")
    process = torchbisect.start("repro.py", *RANGE, "--all", *QUICK)
    assert eventually(lambda: any("1.2.1" in name for name in index.downloads()))
    index.heal()
    assert torchbisect.finish(process).code == 0


@sandboxed
@pytest.mark.parametrize(
    ("condition", "code", "said"),
    [
        ("glob.glob('data/*.csv')", 3, "without `data`"),
        ("os.getenv('BATCH')", 3, "without `BATCH`"),
        ("glob.glob('nothing/*')", 1, "No change"),
    ],
)
def test_agreement_in_a_sandbox_needs_what_the_script_reads(
    torchbisect, monkeypatch, condition, code, said
):
    monkeypatch.setenv("BATCH", "1")
    (torchbisect.folder / "data").mkdir()
    (torchbisect.folder / "data" / "a.csv").touch()
    torchbisect.write(f"import glob, os, torch\nif {condition}:\n    print(torch.NEW)\n")
    ran = torchbisect("repro.py", *ENDS, *QUICK, "--sandbox")
    assert ran.code == code, ran
    assert said in ran.stdout
