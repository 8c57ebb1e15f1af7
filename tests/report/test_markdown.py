import re
from dataclasses import replace

import pytest
from hypothesis import given, settings
from hypothesis import strategies as st
from markdown_it import MarkdownIt

from report.examples import ALL, CHANGED, HOSTILE, RANGE, SCRIPT, UNCHANGED, filled
from report.parsed import Parsed
from torchbisect.model.result import Advice, Commit, Explanation, Newest, Raised, Repro
from torchbisect.report import to_markdown

PARSER = MarkdownIt("commonmark").enable(["table", "strikethrough"])


def rendered(result):
    return Parsed(PARSER.render(to_markdown(result)))


def test_the_answer_the_cause_and_the_script_come_before_anything_folded():
    text = to_markdown(CHANGED)
    screen, _, folded = text.partition("<details>")
    assert screen.startswith(f"### {CHANGED.summary}\n")
    assert "| Result | `shape [1, 10, 26, 26]` | `shape [1, 10, 30, 30]` |" in screen
    assert "**Cause:**" in screen and f"```python\n{SCRIPT}```" in screen
    assert "```diff" in folded and "- Added `import torch`." in folded
    assert "(https://example.test/v1.4.0...v1.5.0)" in folded


@pytest.mark.parametrize("name", ALL)
def test_it_fits_one_screen_under_one_heading(name):
    result = replace(ALL[name], script=Repro(source="x = 1\n" * 100), notes=["A note."] * 20)
    assert len(to_markdown(result).partition("<details>")[0].splitlines()) < 36
    assert [tag for tag in rendered(result).tags if re.fullmatch(r"h\d", tag)] == ["h3"]


def test_it_opens_with_the_best_commit_and_folds_the_others():
    commits = [Commit(sha=n * 40, title=f"Fix {n}", author="A", evidence="ranked") for n in "ab"]
    result = replace(CHANGED, changes=[replace(CHANGED.changes[0], commits=commits)])
    screen, _, folded = to_markdown(result).partition("<details>")
    assert screen.index("not proved**") < screen.index("`Fix a`") < screen.index("```python")
    assert "Fix b" in folded and "Fix b" not in screen


def test_gpu_libraries_are_listed_only_for_a_gpu():
    def comment(device):
        probes = [
            replace(probe, device=device, packages={"nvidia-cublas-cu12": probe.version})
            for probe in UNCHANGED.probes
        ]
        return to_markdown(replace(UNCHANGED, probes=probes))

    assert "nvidia" in comment("cuda")
    assert "nvidia" not in comment("cpu")


def test_the_users_folders_are_left_out():
    printed = (
        'File "/opt/acme/train.py", line 3\nFile "/env/site-packages/torch/nn/x.py", line 1\n'
        "reading /data/acme/in.csv and ~/acme/w.pt for /model/conv"
    )
    command = "torchbisect acme/repro.py --find-links /srv/acme/wheels -- --csv=/data/acme/in.csv"
    probes = [replace(probe, stdout=printed) for probe in UNCHANGED.probes]
    text = to_markdown(replace(UNCHANGED, probes=probes, command=command))
    assert "acme" not in text
    assert "torchbisect repro.py --find-links wheels -- --csv=in.csv" in text
    assert 'File "torch/nn/x.py"' in text and "in.csv and w.pt for /model/conv" in text


def test_the_working_folder_is_a_dot(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    probes = [replace(probe, stdout=f"rootdir: {tmp_path}") for probe in UNCHANGED.probes]
    assert "rootdir: .\n" in to_markdown(replace(UNCHANGED, probes=probes))


def test_text_is_cut_between_words():
    error = Raised(type="ValueError", message="incomprehensible " * 100)
    probes = [replace(probe, error=error, stdout=error.message * 50) for probe in UNCHANGED.probes]
    text = to_markdown(replace(UNCHANGED, probes=probes))
    assert "…" in text
    assert set(re.findall(r"\w*(?:inco|ible)\w*|\w+…|…\w+", text)) == {"incomprehensible"}


def comment_on(**facts):
    return to_markdown(replace(CHANGED, changes=[replace(CHANGED.changes[0], **facts)]))


def test_a_value_is_code_as_a_whole():
    old, new = "['a b\\n', 1]", "''"
    summary = f"`dump` gives {old} in 1.4.0 and {new} in 1.5.0."
    text = comment_on(explanation=Explanation(summary=summary, before=old, after=new))
    assert f"`dump` gives `{old}` in 1.4.0 and `{new}` in 1.5.0." in text
    symptom = replace(UNCHANGED, summary="Changed: prints <a b>c</a> → none.", notes=["No 'a <b'."])
    assert "### Changed: prints `<a b>c</a>` → `none`.\n" in to_markdown(symptom)
    assert "No `'a <b'`." in to_markdown(symptom)


@pytest.mark.parametrize("like", ["old", "new"])
def test_the_release_with_the_fix_is_the_first_advice(like):
    advice = Advice(fixed_in="1.6.0", pin="torch<1.5", newest=Newest(version="2.0.0", like=like))
    text = comment_on(advice=advice, explanation=Explanation(proved=True))
    assert "**What to do now**\n\n- It is gone in 1.6.0" in text
    assert ("torch<1.5" in text) == ("The newest release" in text) == (like == "new")


def test_an_error_without_a_message_is_said_once():
    probes = [
        replace(probe, summary="raises KeyError", error=Raised(type="KeyError", message=""))
        for probe in UNCHANGED.probes
    ]
    assert "| Error |" not in to_markdown(replace(UNCHANGED, probes=probes))


def test_a_range_says_so():
    assert "a range, because 1.5.0 and 1.5.1 could not be run" in to_markdown(RANGE)


def test_without_a_change_both_ends_are_shown():
    assert "| torch 1.5.0 | torch 1.13.1 |" in to_markdown(UNCHANGED)


@pytest.mark.parametrize("name", ALL)
def test_markup_in_any_string_stays_text(name):
    page = rendered(filled(ALL[name], HOSTILE))
    assert not {"script", "img", "a", "h1", "h2", "em"} & set(page.tags)
    assert "<script>alert(1)</script>" in page.text
    assert not re.search(r"[@#<`|\x00\x1b\u202e]|GH-7|://", page.outside_code)


PIECES = [*"`*_[]()<>!#@|\\-+=:&~ \n\ta1.", "```", "](", "[ ]", "1. ", "</details>", "`a b`"]


def comment_with(text):
    probes = [replace(p, summary=f"x{text}", stdout=f"{text}x") for p in UNCHANGED.probes]
    return rendered(replace(UNCHANGED, summary=f"x {text}", notes=[text], probes=probes))


@pytest.fixture(scope="module")
def plain():
    return comment_with("plain")


@settings(max_examples=100, deadline=None, derandomize=True)
@given(text=st.lists(st.sampled_from(PIECES), min_size=1, max_size=12).map("".join))
def test_no_text_changes_the_structure(plain, text):
    odd = comment_with(text)
    assert [t for t in odd.tags if t != "code"] == [t for t in plain.tags if t != "code"]
    assert not set("@#") & set(odd.outside_code)
