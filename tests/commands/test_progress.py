from concurrent.futures import ThreadPoolExecutor

from support.waiting import eventually
from torchbisect.cli import progress
from torchbisect.envs.cache import Cache


def test_a_pipe_is_told_what_is_under_way_after_a_silence(monkeypatch, capsys):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.05)
    with progress.display() as display, display.during("torch 1.4.0: installing"):
        assert eventually(lambda: "s] torch 1.4.0: installing\n" in capsys.readouterr().err)


def test_a_wait_for_the_cache_is_named(monkeypatch, capsys, tmp_path):
    monkeypatch.setattr(progress, "QUIET_SECONDS", 0.05)

    def wait(display):
        with Cache(tmp_path, progress=display).locked("key"):
            pass

    with progress.display() as display, ThreadPoolExecutor() as threads:
        with Cache(tmp_path).locked("key"):
            waiting = threads.submit(wait, display)
            assert eventually(lambda: "lock on the cache\n" in capsys.readouterr().err)
        waiting.result()
