"""Saving the matplotlib figures that the workload shows."""

from __future__ import annotations

import contextlib
import functools
from pathlib import Path
from typing import Any

_MOST = 50


def save_when_shown(pyplot: Any, folder: str) -> None:
    saved: list[Path] = []

    def save(figure: Any, *_: object, **__: object) -> None:
        if len(saved) < _MOST:
            saved.append(Path(folder, f"figure-{len(saved) + 1}.png"))
            figure.savefig(str(saved[-1]), format="png")

    @functools.wraps(pyplot.show)
    def show(*_: object, block: bool | None = None, **__: object) -> None:
        for manager in pyplot._pylab_helpers.Gcf.get_all_fig_managers():
            save(manager.canvas.figure)
        if block or (block is None and not pyplot.isinteractive()):
            pyplot.close("all")  # as the person would have, for the call to return

    pyplot.show = show
    with contextlib.suppress(AttributeError):
        pyplot.Figure.show = save
