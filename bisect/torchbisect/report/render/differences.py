"""The blocks of `torchbisect diff`: the lines that changed, and a model's drift."""

from collections import defaultdict
from collections.abc import Iterator

from torchbisect.model.result import ChangedLine, LayerDrift, Result
from torchbisect.model.study_messages import LOSS
from torchbisect.report.render import charts
from torchbisect.report.render.blocks import Block, Section, Table, Text, bullets, code
from torchbisect.report.text import shorten
from torchbisect.system import units

_ALIKE, _MOST_ROWS, _MOST_LAYERS, _MOST_STEPS = 3, 60, 40, 4


def blocks(result: Result) -> Iterator[Block]:
    groups: dict[str, list[ChangedLine]] = {"meaning": [], "representation": [], "warnings": []}
    for one in result.differences:
        lesser = "warnings" if one.kind == "warnings" else "representation"
        groups["meaning" if one.changes_meaning else lesser].append(one)
    columns = 4 if any(one.tests for one in result.differences) else 3
    for name, found in groups.items():
        header = [f"Changes of {name}", "Code", "Old → new", "Tests"]
        yield Table([row[:columns] for row in _rows(found)], header[:columns])
    if result.drift:
        yield Section([bullets(_drift_sentences(result))], title="Drift")
        yield from filter(None, [charts.drift(result)])
        yield Section([_drift_table(result)], fold="Drift by layer", id="layers")


def _rows(found: list[ChangedLine]) -> Iterator[list[Text]]:
    """Lines that change in the same way stand together, and most of them are only counted."""
    alike: dict[object, list[ChangedLine]] = defaultdict(list)
    for one in found:
        alike[one.kind, one.before, one.after].append(one)
    for group in list(alike.values())[:_MOST_ROWS]:
        shown = group if len(group) <= _ALIKE + 1 else group[:_ALIKE]
        for one in shown:
            cells = f"{one.file}:{one.line}", shorten(one.code, 60), _change(one)
            yield [*map(code, cells), _tests(one)]
        if len(group) > len(shown):
            yield ["", "", f"{len(group) - len(shown)} more lines change in that way", ""]
    if rest := sum(map(len, list(alike.values())[_MOST_ROWS:])):
        yield ["", "", f"The JSON has {units.plural(rest, 'more line')}", ""]


def _change(one: ChangedLine) -> str:
    text = f"{shorten(one.before, 70)} → {shorten(one.after, 70)}"
    if subject := _operation(one) or shorten(one.where, 40):
        text = f"{subject}: {text}"
    if one.effect and not one.module:
        text += f", then {shorten(one.effect, 90)}"
    return f"{text} ({units.plural(one.follows, 'line')} downstream)" if one.follows else text


def _tests(one: ChangedLine) -> str:
    test = one.tests[0] if one.tests else ""
    name = shorten(test.partition("::")[2] or test.rpartition(".")[2], 40)
    return f"{name} and {one.test_count - 1} more" if one.test_count > 1 else name


def _operation(one: ChangedLine) -> str:
    return " in ".join(filter(None, [one.backward, one.module]))


def _drift_sentences(result: Result) -> Iterator[str]:
    if first := next((one for one in result.differences if one.error is not None), None):
        yield (
            f"The first operation that differs is `{_operation(first) or first.code}`,"
            f" {'backward' if first.backward else 'forward'}, by {first.error:.1e} of its size."
        )
    rounding = f"the rounding of {result.drift[0].dtype}"
    steps = [it.beyond_rounding_at for it in result.drift if it.beyond_rounding_at is not None]
    extent = f"outgrows {rounding} at step {min(steps)}" if steps else f"stays within {rounding}"
    yield f"The drift {extent}."
    kinds = {
        "the loss": [it for it in result.drift if it.module == LOSS and not it.backward],
        "an output": [it for it in result.drift if it.module != LOSS and not it.backward],
        "a gradient": [it for it in result.drift if it.backward],
    }
    for kind, layers in kinds.items():
        if worst := max((it for it in layers if any(it.errors)), key=_largest, default=None):
            error, step = _largest(worst)
            share = f"{error:.1%}" if error >= 0.001 else f"{error:.1e} of its size"
            place = "" if kind == "the loss" else f", in `{worst.module}`"
            yield f"The largest drift of {kind} is {share}, at step {step}{place}."


def _drift_table(result: Result) -> Table:
    outputs = [layer for layer in result.drift if not layer.backward]
    gradients = {layer.module: _worst(layer) for layer in result.drift if layer.backward}
    steps = sorted({step for layer in outputs for step in layer.steps})
    steps = [steps[n] for n in _evenly(len(steps), _MOST_STEPS)]
    rows: list[list[Text]] = []
    for layer in (outputs[n] for n in _evenly(len(outputs), _MOST_LAYERS)):
        texts = (f"{error:.1e}" if error else "0" for error in layer.errors)
        errors = dict(zip(layer.steps, texts, strict=False))
        worst = [_worst(layer), *([gradients.get(layer.module, "")] if gradients else [])]
        rows.append([code(layer.module), *(errors.get(step, "") for step in steps), *worst])
    header = ["Relative error", *(f"Step {step}" for step in steps), "Largest"]
    return Table(rows, [*header, "In its gradients"] if gradients else header)


def _evenly(count: int, most: int) -> list[int]:
    """Choose at most `most` of `count` places, with both ends."""
    return sorted({(count - 1) * n // (most - 1) for n in range(most)}) if count else []


def _largest(layer: LayerDrift) -> tuple[float, int]:
    return max(zip(layer.errors, layer.steps, strict=False), default=(0, 0))


def _worst(layer: LayerDrift) -> str:
    error, step = _largest(layer)
    return f"{error:.1e} at step {step}" if error else "0"
