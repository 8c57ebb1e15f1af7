"""How far a report could be reproduced, in words."""

from __future__ import annotations

from torchbisect.report.behaviour import run_text
from torchbisect.report.remarks import pins
from torchbisect.report.text import abridged
from torchbisect.search.doubts import NotReproduced, OnlyAsReported, Unreproduced
from torchbisect.system import units


def unreproduced_text(doubt: Unreproduced, package: str) -> str:
    match doubt:
        case OnlyAsReported(version, held, _, theirs):
            return (
                f"the cause is not {package}, but the report's {pins(held)}. With the packages of"
                f" its own time {version} runs, and with those: {run_text(theirs)}"
            )
        case NotReproduced(errors, tried, held):
            text = f"could not reproduce the report's {abridged(errors)}. It was tried on {package}"
            return f"{text} {units.listed(tried)}" + (f", and with {pins(held)}" if held else "")
