"""What a run did, and how two differ, in a few words."""

import os
import re
from dataclasses import replace

from torchbisect.compare import errors
from torchbisect.compare.comparator import FILE_NAMES, VARYING_NAMES, Comparator, Difference
from torchbisect.compare.costs import THRESHOLDS, cost
from torchbisect.compare.rows import BLANK_LINE, WRAP
from torchbisect.compare.sides import Likeness
from torchbisect.compare.text import length, row
from torchbisect.model.records import Run
from torchbisect.model.result import Change
from torchbisect.report.skips import skip_text
from torchbisect.report.text import shorten
from torchbisect.search.criterion import Cost, FoundChange
from torchbisect.search.groups import Behaviour
from torchbisect.system import units
from torchbisect.system.disclosure import Disclosure
from torchbisect.system.redaction import redact_text

_WIDTH = 120
_VERBS = {"output": "prints", "log": "prints", "wording": "says", "variables": "value"}
_PREDICATE = {
    True: "the predicate holds",
    False: "the predicate fails",
    None: "fails before it can be judged",
}


def run_text(run: Run, *, any_array: bool = True) -> str:
    """Beside a failure, an array that the workload never showed would only mislead."""
    if run.skip:
        return skip_text(run.skip)
    if run.answer:
        return "skipped" if run.answer == "skip" else f"judged {run.answer}"
    if run.status == "crashed":
        return f"crashes with {run.signal}"
    if run.status == "timeout":
        return f"still running after {units.duration(run.timeout)}"
    if run.failed_tests and run.tests:
        failed = [name for name, test in run.tests.items() if test.error]
        return f"{_tests(failed)} {_outcome(run, failed[0])}"
    if run.tests and run.status == "ok":
        passed = sum(test.status == "passed" for test in run.tests.values())
        return f"passes {units.plural(passed, 'test')}"
    if run.status == "raised":
        return f"raises {_one_line(errors.headline(run))}"
    line, watched = _last_line_text(run), run.watched
    shown = watched and watched.chosen in ("--watch", "last expression", "last shape printed")
    if watched and (shown or (any_array and not line and not run.files)):
        return f"shape {watched.shape}".replace("None", "?")
    if line:
        return line
    return f"writes {_one_line(run.files[0].name)}" if run.files else "runs to the end"


def clause(summary: str, failed_tests: list[str]) -> str:
    """Put "it" before a run's summary, unless a failed test is its subject already."""
    names_a_test = any(name in summary for name in failed_tests)
    return summary if names_a_test and not summary.startswith("raises") else f"it {summary}"


def expression_text(run: Run) -> str:
    failed = run.failed_expression
    return f"{failed.option} raised {failed.error}" if failed else ""


def behaviour_text(behaviour: Behaviour | Cost) -> str:
    if isinstance(behaviour, Cost):
        return f"{behaviour.metric} {units.measured(behaviour.median, behaviour.metric)}"
    return f"sometimes {verb_phrase(behaviour)}" if behaviour.sometimes else _described(behaviour)


def verb_phrase(behaviour: Behaviour) -> str:
    """Describe a behaviour in words that can follow "it"."""
    run, text = behaviour.run, _described(behaviour)
    if not behaviour.predicate and run.status in ("raised", "crashed") and not behaviour.marks:
        return text
    return text if text.startswith("gives ") else f"gives “{text}”"


def change_text(change: FoundChange) -> str:
    """Say what changed, as in ``shape [2] → [3]``."""
    old, new, difference = change.sides.old, change.sides.new, _disclosed(change)
    if change.sides.metric:
        return _costs(change.sides.metric, cost(old), cost(new))
    if new.answer:
        return f"{old.answer} → {new.answer}, as a person judged it"
    if not difference:
        predicate = change.sides.predicate
        a, b = (expression_text(run) or bool(predicate.holds(run)) for run in (old, new))
        text = f"{predicate}: {a} → {b}"
    elif change.kind == "wording" and errors.headline(old) == errors.headline(new):
        text = f"the same error in other words: {_quoted(difference)} → {_other(difference)}"
    elif old.tests and new.tests and (tests := [*errors.changed_tests(old, new)]):
        text = f"{_tests(tests)} {_outcome(old, tests[0])} → {_outcome(new, tests[0])}"
    elif change.kind == "missing-api":
        text = f"{errors.missing_api(old.error)} is missing → {side_texts(change)[1]}"
    elif change.kind == "wording":
        a, b = (_one_line(errors.headline(run)) for run in (old, new))
        text = f"the same error in other words: {a} → {b}"
    elif old.error and new.error and difference.one is None and run_text(old) == run_text(new):
        text = f"{run_text(old)} on line {old.error.line} → on line {new.error.line}"
    elif difference.one is None:
        text = " → ".join(side_texts(change))
    else:
        text = f"{_mark(difference)} → {_other(difference)}"
    if (flaky := change.flaky) and flaky.results > 2:
        text += f" (and it varies from run to run in {flaky.version})"
    elif flaky:
        text += f" (in {flaky.hits} of {flaky.runs} runs of {flaky.version})"
    return text


def side_texts(change: FoundChange) -> list[str]:
    """Say what each side did, quoting what `change_text` quotes, if a difference was seen."""
    if not (difference := _disclosed(change)):
        return []
    if difference.one is None or _is_headline(difference):
        return [run_text(run, any_array=False) for run in (change.sides.old, change.sides.new)]
    return [_mark(difference), _mark(_reversed(difference))]


def _disclosed(change: FoundChange) -> Difference | None:
    found = change.difference
    old, new = change.sides.old, change.sides.new
    if found and found.kind in ("output", "log") and found.one and found.other:
        one, other = _whole_line(str(found.one), old), _whole_line(str(found.other), new)
        found = replace(found, one=one, other=other) if one != other else found
    return found and _fit_to_show(found, old, new)


def _whole_line(part: str, run: Run) -> str:
    """A long line is compared in parts, which may begin anywhere in a list."""
    lines = [line for text in (run.value, run.stdout, run.stderr) for line in text.split("\n")]
    if any(line.strip() == part.strip() for line in lines):
        return part
    return next((line for line in reversed(lines) if part.strip() in line), part)


def _fit_to_show(difference: Difference, *runs: Run) -> Difference:
    """A variable's text may be the user's data, which the workload never showed."""
    if difference.channel[0] not in ("values", "variables"):
        return difference
    sources = (run.source.path.read_text("utf-8") for run in runs if run.source)
    shown = Disclosure(runs, *sources).value
    one, other = shown(str(difference.one)), shown(str(difference.other))
    if one == other:
        other = other.replace("<str of", "<another str of")
    return replace(difference, one=one, other=other, at=shown(difference.at))


def _is_headline(difference: Difference) -> bool:
    return difference.kind == "wording" and difference.row == 0


def _other(difference: Difference) -> str:
    """Quote the other side. A variable's name has been said already."""
    text = _quoted(_reversed(difference))
    if difference.channel[0] != "variables" or difference.row is None:
        return text
    name, equals, value = text.partition(" = ")
    return value if str(difference.one).startswith(name + equals) and value else text


def _reversed(difference: Difference) -> Difference:
    return replace(difference, one=difference.other, other=difference.one)


def likeness_text(likeness: Likeness, run: Run, change: Change) -> str:
    words = {
        Likeness.OLD: f"Old, as in {change.before}",
        Likeness.NEW: f"New, as in {change.after}",
        Likeness.NEITHER: f"Neither as in {change.before} nor as in {change.after}",
        Likeness.UNTESTABLE: "Neither",
    }
    if change.kind in THRESHOLDS and not run.skip:
        return f"{words[likeness]}: {units.measured(cost(run), change.kind)}"
    return f"{words[likeness]}: {run_text(run)}"


def _tests(names: list[str]) -> str:
    return f"{names[0]} (and {len(names) - 1} more)" if names[1:] else names[0]


def _outcome(run: Run, name: str) -> str:
    test = run.tests.get(name)
    if test and test.error:
        return f"raises {_one_line(errors.first_line_of(test.error))}"
    return "is skipped" if test and test.status == "skipped" else "passes"


def _described(behaviour: Behaviour) -> str:
    if behaviour.predicate:
        return _PREDICATE[behaviour.predicate.holds(behaviour.run)]
    marks = (mark for mark in behaviour.marks if not _is_headline(mark))
    parts = [_mark(_fit_to_show(mark, behaviour.run)) for mark in marks]
    if behaviour.run.status != "ok" or not parts:
        parts.append(run_text(behaviour.run, any_array=False))
    return ", ".join(parts)


def _costs(metric: str, old: float, new: float) -> str:
    text = f"{metric} {units.measured(old, metric)} → {units.measured(new, metric)}"
    if not old or not new:
        return text
    more, less = ("slower", "faster") if metric == "time" else ("more", "less")
    return f"{text} ({max(old / new, new / old):.1f}× {more if new > old else less})"


def _last_line_text(run: Run) -> str:
    for stream in ("value", "stdout", "stderr"):
        printed = Comparator().text(run, ("output", stream))
        if last := row(printed, length(printed) - 1):
            verb = "gives" if stream == "value" else "prints"
            return f"{verb} {_one_line(_whole_line(last, run))}"
    return ""


def _mark(difference: Difference) -> str:
    kind, where = difference.channel[0], difference.where
    at = "" if difference.kind == "layout" else difference.at
    if where == VARYING_NAMES:
        subject = "writes"
    elif kind in ("files", "bytes"):
        subject = f"{at}:" if where == FILE_NAMES else f"{where} {at}".rstrip() + ":"
    elif kind == "values" or (kind == "variables" and difference.row is None):
        subject = f"value {at}".rstrip()
    elif (kind, where) == ("output", "value"):
        subject = "gives"
    else:
        subject = _VERBS.get(kind, kind.replace("-", " "))
    return f"{subject} {_quoted(difference)}"


def _quoted(difference: Difference) -> str:
    if not isinstance(difference.one, str):
        return str(difference.one).replace("None", "?")
    if difference.kind == "layout":
        spelled = (_with_visible_layout(str(text)) for text in (difference.one, difference.other))
        return quoted(*spelled)
    nothing = "none" if difference.kind == "warnings" else "nothing"
    return quoted(difference.one, str(difference.other)) or nothing


def _with_visible_layout(row: str) -> str:
    for mark, name in (("\t", "\\t"), (BLANK_LINE, "\\n"), (WRAP, " "), ("\x1b", "\\e")):
        row = row.replace(mark, name)
    return re.sub(r"^ | $|  +|(?<=['\"]) | (?=['\"])", lambda gap: "␣" * len(gap[0]), row)


def quoted(value: str, other: str) -> str:
    """Cut `value` so that its first difference from `other` shows."""
    value, other = redact_text(value), redact_text(other)
    same = len(os.path.commonprefix([value, other]))  # noqa: RUF071 (they are not paths)
    if max(len(value), len(other)) > _WIDTH and same >= 60:
        word = value.find(" ", same - 40, same) + 1
        value = f"… {value[word:]}" if word else f"…{value[same - 40 :]}"
    return _one_line(value)


def _one_line(text: str) -> str:
    return shorten(text, _WIDTH)
