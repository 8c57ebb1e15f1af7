"""The tables and the plot of `torchbisect diff`."""

from __future__ import annotations

import math
from collections import defaultdict
from dataclasses import dataclass

from torchbisect.model.result import Difference, LayerDrift, Result
from torchbisect.model.study_messages import LOSS
from torchbisect.report.render.tables import Table
from torchbisect.report.text import shorten
from torchbisect.system import units

_ALIKE, _MOST_ROWS, _MOST_LAYERS, _MOST_STEPS = 3, 60, 40, 3


def tables(result: Result) -> list[Table]:
    groups: dict[str, list[Difference]] = {
        "Changes of meaning": [],
        "Changes of representation": [],
        "Changes of warnings": [],
    }
    meaning, representation, warnings = groups.values()
    for one in result.differences:
        lesser = warnings if one.kind == "warnings" else representation
        (meaning if one.changes_meaning else lesser).append(one)
    columns = 4 if any(one.tests for one in result.differences) else 3
    return [
        Table(
            title, [title, "Code", "Old → new", "Tests"][:columns], _rows(found, columns), (0, 1, 2)
        )
        for title, found in groups.items()
        if found
    ]


def _rows(found: list[Difference], columns: int) -> list[list[str]]:
    """Lines that change in the same way stand together, and most of them are only counted."""
    alike: dict[object, list[Difference]] = defaultdict(list)
    for one in found:
        alike[one.kind, one.before, one.after].append(one)
    rows = []
    for group in list(alike.values())[:_MOST_ROWS]:
        shown = group if len(group) <= _ALIKE + 1 else group[:_ALIKE]
        rows += [
            [f"{it.file}:{it.line}", shorten(it.code, 60), _change(it), _tests(it)] for it in shown
        ]
        if len(group) > len(shown):
            rows.append(["", "", f"{len(group) - len(shown)} more lines change in that way", ""])
    if rest := sum(map(len, list(alike.values())[_MOST_ROWS:])):
        rows.append(["", "", f"The JSON has {units.plural(rest, 'more line')}", ""])
    return [row[:columns] for row in rows]


def _change(one: Difference) -> str:
    text = f"{shorten(one.before, 70)} → {shorten(one.after, 70)}"
    if one.module or one.backward:
        text = f"{_operation(one)}: {text}"
    elif one.where:
        text = f"{shorten(one.where, 40)}: {text}"
    if one.effect and not one.module:
        text += f", then {shorten(one.effect, 90)}"
    if one.follows:
        text += f" ({units.plural(one.follows, 'line')} downstream)"
    return text


def _tests(one: Difference) -> str:
    if not one.tests:
        return ""
    test = one.tests[0]
    name = shorten(test.partition("::")[2] or test.rpartition(".")[2], 40)
    return name + (f" and {one.test_count - 1} more" if one.test_count > 1 else "")


def _operation(one: Difference) -> str:
    return " in ".join(filter(None, [one.backward, one.module])) or one.code


@dataclass(frozen=True)
class DriftPlot:
    """Its lines are for an SVG whose box is 100 by 100, with the error on a logarithmic axis."""

    lines: list[tuple[LayerDrift, str]]
    x_ticks: list[tuple[float, str]]
    y_ticks: list[tuple[float, str]]


def drift_sentences(result: Result) -> list[str]:
    sentences = []
    if first := next((one for one in result.differences if one.error is not None), None):
        direction = "backward" if first.backward else "forward"
        sentences.append(
            f"The first operation that differs is `{_operation(first)}`, {direction}, by"
            f" {first.error:.1e} of its size."
        )
    dtype = result.drift[0].dtype
    beyond = [it.beyond_rounding_at for it in result.drift if it.beyond_rounding_at is not None]
    if beyond:
        sentences.append(f"The drift outgrows the rounding of {dtype} at step {min(beyond)}.")
    else:
        sentences.append(f"The drift stays within the rounding of {dtype}.")
    kinds = {
        "the loss": [it for it in result.drift if it.module == LOSS and not it.backward],
        "an output": [it for it in result.drift if it.module != LOSS and not it.backward],
        "a gradient": [it for it in result.drift if it.backward],
    }
    for kind, layers in kinds.items():
        if layers:
            worst = max(layers, key=_largest)
            error, step = _largest(worst)
            place = "" if kind == "the loss" else f", in `{worst.module}`"
            if error:
                sentences.append(
                    f"The largest drift of {kind} is {_share(error)}, at step {step}{place}."
                )
    return sentences


def drift_table(result: Result) -> Table:
    outputs = [layer for layer in result.drift if not layer.backward]
    gradients = {layer.module: layer for layer in result.drift if layer.backward}
    steps = sorted({step for layer in outputs for step in layer.steps})
    shown = sorted({steps[(len(steps) - 1) * n // _MOST_STEPS] for n in range(_MOST_STEPS + 1)})
    if len(outputs) > _MOST_LAYERS:  # evenly, and with both ends
        last = len(outputs) - 1
        outputs = [outputs[last * n // (_MOST_LAYERS - 1)] for n in range(_MOST_LAYERS)]
    rows = []
    for layer in outputs:
        errors = dict(zip(layer.steps, layer.errors, strict=False))
        cells = [_number(errors[step]) if step in errors else "" for step in shown]
        worst = [_worst(layer), *([_worst(gradients.get(layer.module))] if gradients else [])]
        rows.append([layer.module, *cells, *worst])
    header = ["Relative error", *(f"Step {step}" for step in shown), "Largest"]
    return Table("Drift by layer", header + ["In its gradients"] * bool(gradients), rows, (0,))


def drift_plot(result: Result) -> DriftPlot | None:
    layers = [layer for layer in result.drift if not layer.backward and any(layer.errors)]
    last = max((step for layer in layers for step in layer.steps), default=0)
    if not last:
        return None
    powers = [math.log10(error) for layer in layers for error in layer.errors if error > 0]
    low, high = math.floor(min(powers)), math.floor(max(powers)) + 1

    def height(power: float) -> float:
        return round(100 * (high - power) / (high - low), 2)

    lines = []
    for layer in sorted(layers, key=lambda layer: layer.module == LOSS):
        points = zip(layer.steps, layer.errors, strict=False)
        line = (f"{100 * s / last:.2f},{height(math.log10(e))}" for s, e in points if e > 0)
        lines.append((layer, " ".join(line)))
    x_ticks = [(100 * step / last, str(step)) for step in range(0, last + 1, math.ceil(last / 6))]
    return DriftPlot(lines, x_ticks, [(height(p), f"1e{p}") for p in range(low, high + 1)])


def _largest(layer: LayerDrift) -> tuple[float, int]:
    return max(zip(layer.errors, layer.steps, strict=False), default=(0, 0))


def _worst(layer: LayerDrift | None) -> str:
    if not layer:
        return ""
    error, step = _largest(layer)
    return f"{_number(error)} at step {step}" if error else "0"


def _number(error: float) -> str:
    return f"{error:.1e}" if error else "0"


def _share(error: float) -> str:
    return f"{error:.1%}" if error >= 0.001 else f"{error:.1e} of its size"
