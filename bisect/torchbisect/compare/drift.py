"""How far each layer of a model drifts between the sides, step by step."""

from __future__ import annotations

import math

from torchbisect.compare import tolerance
from torchbisect.compare.traces import Gap
from torchbisect.model.result import LayerDrift
from torchbisect.model.study_messages import Operation


class Drifts:
    """It follows the first model that differs at all, through the test in which it does."""

    def __init__(self) -> None:
        self._test: str | None = None
        self._differs = False
        self._errors: dict[tuple[str, bool], dict[int, float]] = {}
        self._dtypes: dict[tuple[str, bool], str] = {}

    def add(self, test: str, operation: Operation, gaps: list[Gap]) -> None:
        if test != self._test and not self._differs:
            self._test, self._errors = test, {}
        floats = [gap for gap in gaps if math.isfinite(gap.move)]
        if test != self._test or (gaps and not floats):
            return
        layer = operation.module, bool(operation.backward)
        steps = self._errors.setdefault(layer, {})
        # Taken part by part, a gradient that ought to be zero would have an error of 100%.
        error = max(g.move for g in floats) / max(g.size for g in floats) if floats else 0
        steps[operation.step] = max(error, steps.get(operation.step, 0))
        if floats:
            self._differs = True
            self._dtypes.setdefault(layer, floats[0].dtype)

    def layers(self, rtol: float | None) -> list[LayerDrift]:
        found = []
        # Under autocast a float32 result still has the rounding of the half precision before it.
        dtype = min(self._dtypes.values(), key=lambda name: "16" not in name, default="")
        for (module, backward), errors in self._errors.items() if self._differs else ():
            steps = sorted(errors)
            beyond = [s for s in steps if not tolerance.close(1, 1 + errors[s], dtype, rtol)]
            found.append(
                LayerDrift(
                    module=module,
                    backward=backward,
                    dtype=dtype,
                    steps=steps,
                    errors=[errors[step] for step in steps],
                    beyond_rounding_at=beyond[0] if beyond else None,
                )
            )
        return found
