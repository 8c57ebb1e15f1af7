"""The first run in an environment, which doubles as the check that its package imports."""

import pytest

from support import Server, posix, torch
from support.bench import Bench
from torchbisect.report.skips import skip_text

COUNTS = "import os, time\nopen(os.environ['LOG'], 'a').write('i')\n"


@pytest.fixture
def first(tmp_path, shared, monkeypatch):
    """Runs a script in a new environment. The log has an i for each import, an s for each run."""
    log, server = shared / "log", Server()
    monkeypatch.setenv("LOG", str(log))
    bench = Bench(tmp_path, server.url)

    def run(on_import, source, **options):
        if not log.exists():
            server.add(torch("2.0.0", COUNTS + on_import))
        start = "import os\nopen(os.environ['LOG'], 'a').write('s')\n"
        return bench.run("2.0.0", start + source, **{"timeout": 30, **options}), log.read_text()

    yield run
    bench.runner.close()
    server.close()


@pytest.mark.parametrize(("ending", "status"), [("", "ok"), ("1 / 0", "raised")])
def test_the_package_is_imported_once(first, ending, status):
    seen, log = first("version.git_version = 'abc1234'", f"import torch\n{ending}")
    assert (seen.status, seen.setting.commit, log) == (status, "abc1234", "si")
    assert seen.import_seconds > 0


def test_a_run_that_never_imports_the_package_counts_after_a_check(first):
    seen, log = first("version.git_version = 'abc1234'", "print('done')")
    assert (seen.stdout, seen.setting.commit, log) == ("done\n", "abc1234", "si")


@posix
def test_a_crash_after_the_import_is_behaviour(first):
    assert first("", "import torch\nos.abort()")[0].status == "crashed"


@pytest.mark.parametrize("fault", ["os.abort()", "os._exit(1)", "raise OSError"])
def test_one_scripts_workaround_does_not_vouch_for_a_broken_release(first, fault):
    broken = f"if 'CURE' not in os.environ: {fault}"
    assert first(broken, "os.environ['CURE'] = '1'\nimport torch")[0].status == "ok"
    assert first(broken, "import torch")[0].status == "skipped"


def test_warnings_from_compiling_the_package_are_not_the_scripts_output(first):
    assert first("time is 1", "import torch")[0].stderr == ""


@pytest.mark.parametrize("fault", ["raise OSError('no libomp')", "os.abort()"])
def test_a_release_that_fails_to_import_is_still_a_skip(first, fault):
    seen, _ = first(fault, "import torch")
    assert seen.status == "skipped"
    assert "importing torch fails" in skip_text(seen.skip)


def test_a_slow_import_is_no_hang(first):
    seen, _ = first("time.sleep(1.1)", "import torch\nprint('done')", timeout=1)
    assert (seen.status, seen.stdout) == ("ok", "done\n")


def test_a_measurement_never_includes_compiling_the_package(first):
    assert first("", "import torch", metric="time")[1] == "isi"
