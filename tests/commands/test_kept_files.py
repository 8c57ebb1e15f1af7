from pathlib import Path

from support.history import EDGE, ENDS, QUICK, SCRIPT, history
from torchbisect.model import blobs
from torchbisect.report import run_files


def test_each_releases_files_are_beside_the_report(torchbisect, index):
    index.add(*history())
    write = "import os, torch\nos.mkdir('out')\nopen('out/new.txt', 'w').write(str(torch.NEW))\n"
    kept = torchbisect.folder / "repro-bisect-files"
    run_files.add(kept, {Path("0.1.0/old.txt"): blobs.put([b"old"])})
    (kept / "notes.txt").write_text("mine")
    ran = torchbisect(torchbisect.write(write + SCRIPT), *ENDS, *QUICK)
    assert ran.edges == EDGE, ran
    found = {file.parts[-3]: file.read_text() for file in kept.glob("*/out/new.txt")}
    assert found == {"1.1.0": "False", "1.2.0": "True"}
    assert not (kept / "0.1.0").exists() and not (torchbisect.folder / "out").exists()
    assert (kept / "notes.txt").read_text() == "mine"
    assert any("repro-bisect-files" in note for note in ran.result["notes"])
