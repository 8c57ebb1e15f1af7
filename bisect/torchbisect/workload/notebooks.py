"""The code cells of a Jupyter notebook."""

from __future__ import annotations

import json
import re
from dataclasses import replace

from torchbisect.model.errors import InputError
from torchbisect.workload.cells import Cell, importing_from_main, mend, without_slips
from torchbisect.workload.repairs import LeftOutCell, Repair, Tidied

_PYTHON_CELL_MAGICS = {"time", "timeit", "capture", "prun", "memit", "python", "python3"}


def notebook_cells(text: str, label: str, repairs: list[Repair]) -> list[Cell]:
    repairs.append(Tidied.NOTEBOOK)
    hint = "Save it again from Jupyter, or copy its code into a script."
    try:
        notebook = json.loads(text)
        entries = notebook["cells"] if "cells" in notebook else notebook["worksheets"][0]["cells"]
        cells = [
            Cell(
                re.sub(r"\r\n?", "\n", "".join(entry.get("source") or entry.get("input") or "")),
                place=f", cell {number}",
                echo="last",
                raised="".join(output.get("ename", "") for output in entry.get("outputs") or ()),
            )
            for number, entry in enumerate(entries, 1)
            if entry["cell_type"] == "code"
        ]
    except json.JSONDecodeError as error:
        message = f"{label}, line {error.lineno}: not a valid notebook ({error.msg})."
        raise InputError(message, hint) from None
    except (LookupError, TypeError, AttributeError, RecursionError):
        raise InputError(f"{label} is not a Jupyter notebook.", hint) from None
    kept, written = [], list[str]()
    for cell in without_slips(cells, repairs):
        magic = re.match(r"\s*%%(\w+)(.*)", cell.code)
        if magic and magic[1] not in _PYTHON_CELL_MAGICS and not magic[2].strip().endswith(".py"):
            repairs.append(LeftOutCell(magic[1]))
            continue
        for module in written:
            cell = replace(cell, code=importing_from_main(cell.code, module))
        written += re.findall(r"(\w+)\.py\s*$", magic[2]) if magic else []
        kept.append(mend(cell, repairs))
    return kept
