"""What users stored with version 0.1 still opens. See data/released/README.md."""

import json
import os
import sys
from pathlib import Path

import pytest

from support import posix
from torchbisect.envs.cache import Cache
from torchbisect.model.records import Setup
from torchbisect.run.journal import Journal

DATA = Path(__file__).parents[1] / "data" / "released"
OPTIONS = "--package lib --from 1.0 --to 1.2 --python 3.11 --index http://index.test/simple"


def unpack(cache, commit):
    for name, saved in json.loads((DATA / f"cache-{commit}.json").read_bytes()).items():
        file = cache / name
        file.parent.mkdir(parents=True, exist_ok=True)
        text = saved["text"].replace("{CACHE}", str(cache)).replace("{PYTHON}", sys.base_prefix)
        file.write_bytes(text.encode())
        if file.suffix != ".jsonl":  # a journal is kept for a week only
            os.utime(file, ns=(saved["modified"], saved["modified"]))
    for settings in cache.rglob("pyvenv.cfg"):
        (settings.parent / "bin").mkdir()
        (settings.parent / "bin" / "python").symlink_to(Path(sys.executable).resolve())
        library = settings.parent / "lib" / f"python3.{sys.version_info.minor}"
        if not library.exists():
            library.symlink_to("python3.11")


@posix
@pytest.mark.own_cache
def test_its_environments_are_reused(torchbisect):
    unpack(torchbisect.cache, "409e211")
    environments = sorted(torchbisect.cache.rglob("pyvenv.cfg"))
    ran = torchbisect(
        "run", "-", *OPTIONS.split(), "--offline", stdin=(DATA / "repro.py").read_text()
    )
    assert ran.edges == [("1.1", "1.2")]
    assert sorted(torchbisect.cache.rglob("pyvenv.cfg")) == environments


@posix
@pytest.mark.own_cache
@pytest.mark.parametrize("commit", ["52dbe4b", "409e211"])
def test_its_environments_are_counted_listed_and_evicted(torchbisect, commit):
    unpack(torchbisect.cache, commit)
    unpacked_by_uv = Cache(torchbisect.cache).uv / "wheel.bin"
    unpacked_by_uv.parent.mkdir()
    unpacked_by_uv.write_bytes(os.urandom(100_000))

    def listed():
        lines = torchbisect("cache", "list").stdout.splitlines()
        return sorted(line.split()[1] for line in lines if line.startswith("lib"))

    assert listed() == ["1.0", "1.1", "1.2"]
    assert torchbisect("cache", "prune", "--cache-limit", "400kB").code == 0
    assert len(listed()) == 1
    assert not unpacked_by_uv.exists()


def test_the_runs_in_its_journal_are_made_again_since_they_kept_less(tmp_path):
    saved = json.loads((DATA / "cache-52dbe4b.json").read_bytes())
    (text,) = (file["text"] for name, file in saved.items() if name.endswith(".jsonl"))
    runs = [json.loads(line)["run"] for line in text.split("\n") if line]
    journal = Journal(tmp_path, "a bisection")
    for setup, run in runs:
        journal._append({"run": [setup, run | {"output": None}]})
    journal._append({"run": [{"version": "1.1"}, {"status": "ok", "answer": "old"}]})
    resumed = Journal(tmp_path, "a bisection")
    assert runs and len(resumed) == 1
    assert resumed.take(Setup("1.1")).answer == "old"


def test_its_result_opens(torchbisect):
    ran = torchbisect("report", DATA / "result.json", "--markdown", "-")
    assert "Changed in lib 1.2: prints 4 → 6." in ran.stdout.replace("\\", "")
