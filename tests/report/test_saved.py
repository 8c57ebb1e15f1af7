import json
from dataclasses import replace
from pathlib import Path

import pytest

from report.examples import ALL, CHANGED, SEVERAL, probe
from torchbisect.model.errors import InputError
from torchbisect.report import load, to_html, to_json, to_markdown

MINIMAL = {
    "schema": 1,
    "package": "torch",
    "verdict": "changed",
    "changes": [
        {
            "before": "1.4.0",
            "after": "1.5.0",
            "kind": "shape",
            "untested": [],
            "summary": "shape [1, 10, 26, 26] → [1, 10, 30, 30]",
            "explanation": {},
        }
    ],
    "probes": [{"version": "1.4.0", "python": "3.8.18", "status": "ok", "cached": False}],
}


def saved(tmp_path, text, encoding="utf-8"):
    path = tmp_path / "result.json"
    path.write_text(text, encoding)
    return path


@pytest.mark.parametrize("name", ALL)
def test_a_result_survives_saving(tmp_path, name):
    assert load(saved(tmp_path, to_json(ALL[name]))) == ALL[name]


def test_a_stored_schema_1_result_opens():
    result = load(Path(__file__).with_name("schema-1.json"))
    assert result.changes[0].explanation.suspects[0].file == "torch/nn/modules/conv.py"
    assert "[1, 10, 30, 30]" in to_html(result)


def leaves(value, path=()):
    if isinstance(value, dict | list):
        items = value.items() if isinstance(value, dict) else enumerate(value)
        return {leaf for key, item in items for leaf in leaves(item, (*path, key))}
    return {(path, value)}


@pytest.mark.parametrize("name", ["report/schema-1.json", "data/released/result.json"])
def test_a_result_of_an_older_release_is_saved_again_with_all_that_it_held(tmp_path, name):
    stored = json.loads((Path(__file__).parents[1] / name).read_bytes())
    stored["changes"][0].setdefault("basis", {})["noise"] = {"stdout:3": "1f"}
    again = json.loads(to_json(load(saved(tmp_path, json.dumps(stored)))))
    assert leaves(stored) <= leaves(again)


@pytest.mark.parametrize("encoding", ["utf-8", "utf-8-sig", "utf-16"])
def test_the_fixed_keys_are_enough_and_unknown_ones_are_ignored(tmp_path, encoding):
    result = load(saved(tmp_path, json.dumps(MINIMAL | {"later": [1]}), encoding))
    for text in (to_html(result), to_markdown(result)):
        assert "torch 1.4.0 → 1.5.0: shape [1, 10, 26, 26] → [1, 10, 30, 30]" in text


def test_an_explanation_holds_only_what_is_known():
    first, second, _ = json.loads(to_json(SEVERAL))["changes"]
    assert first["explanation"] == {}
    assert set(second["explanation"]) == {"summary", "operation", "native", "stack"}


def test_json_is_strict():
    nan, inf = float("nan"), float("inf")
    odd = probe("1.4.0", "", seconds=nan, samples=[1.5, inf, nan], stdout="a\udc80")
    result = replace(CHANGED, probes=[odd])
    (written,) = json.loads(to_json(result), parse_constant=pytest.fail)["probes"]
    assert (written["seconds"], written["samples"], written["stdout"]) == (None, [1.5], "a\ufffd")
    assert "1.5 s" in to_html(result)


@pytest.mark.parametrize(
    ("text", "cause", "way_out"),
    [
        (None, "Can't read", "--json"),
        ("<html>", "is not JSON", "--json"),
        ("[" * 100_000, "is not JSON", "--json"),
        ("[]", "no schema number", "--json"),
        (json.dumps(MINIMAL | {"probes": [{}]}), "probes.0.version", "--json"),
        (json.dumps(MINIMAL | {"verdict": "good"}), "verdict", "--json"),
        ('{"schema": 2}', "has schema 2", "Upgrade"),
    ],
    ids=["missing", "html", "deep", "list", "no key", "bad value", "newer"],
)
def test_an_unusable_file_gets_a_cause_and_a_way_out(tmp_path, text, cause, way_out):
    with pytest.raises(InputError) as caught:
        load(saved(tmp_path, text) if text else tmp_path / "absent.json")
    assert cause in caught.value.message
    assert way_out in caught.value.hint
