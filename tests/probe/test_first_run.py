"""The first run in an environment, which doubles as the check that its package imports."""

import pytest

from support import Server, posix, torch
from support.bench import Bench

COUNTS = "import os, time\nopen(os.environ['LOG'], 'a').write('i')\n"


@pytest.fixture
def first(tmp_path, monkeypatch):
    """Runs a script in a new environment. The log has an i for each import, an s for each run."""
    log, server = tmp_path / "log", Server()
    monkeypatch.setenv("LOG", str(log))
    bench = Bench(tmp_path, server.url)

    def run(on_import, source, **options):
        server.add(torch("2.0.0", COUNTS + on_import))
        start = "import os\nopen(os.environ['LOG'], 'a').write('s')\n"
        return bench.run("2.0.0", start + source, **{"timeout": 30, **options}), log.read_text()

    yield run
    bench.lab.close()
    server.close()


@pytest.mark.parametrize(
    ("ending", "status"),
    [("", "ok"), ("1 / 0", "raised"), pytest.param("os.abort()", "crashed", marks=posix)],
)
def test_the_package_is_imported_once_however_the_script_ends(first, ending, status):
    seen, log = first("version.git_version = 'abc1234'", f"import torch\n{ending}")
    assert (seen.status, seen.setting.commit, log) == (status, "abc1234", "si")
    assert seen.import_seconds > 0


@pytest.mark.parametrize("fault", ["raise OSError('no libomp')", "os.abort()"])
def test_a_release_that_fails_to_import_is_still_a_skip(first, fault):
    seen, _ = first(fault, "import torch")
    assert seen.status == "skipped"
    assert "importing torch fails" in seen.reason


def test_a_slow_import_is_no_hang(first):
    seen, _ = first("time.sleep(2.5)", "import torch\nprint('done')", timeout=2)
    assert (seen.status, seen.stdout) == ("ok", "done\n")


def test_a_measurement_never_includes_compiling_the_package(first):
    assert first("", "import torch", metric="time")[1] == "isi"
