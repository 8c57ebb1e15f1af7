"""Installs run in threads of their own, several at once."""

import pytest

pytestmark = pytest.mark.own_cache


@pytest.fixture
def patched(torchbisect, command):
    """Runs the bisection with some code run first in the command's own process."""

    def run(source):
        torchbisect.write(source, "patch/sitecustomize.py")
        return torchbisect(*command, env={"PYTHONPATH": str(torchbisect.folder / "patch")})

    return run


def test_installs_that_start_together_all_find_uv(torchbisect, patched):
    """Python reads its build settings when they are first wanted. Here that is slow."""
    torchbisect("releases")  # or fetching the index page would have them read early
    ran = patched(
        """
        import sys, sysconfig, time, uv
        read, find = sysconfig._init_posix, uv.find_uv_bin
        sysconfig._init_posix = lambda settings: (time.sleep(0.3), read(settings))
        def noted():
            try:
                return find()
            except Exception:
                print("uv was not found", file=sys.stderr)
                raise
        uv.find_uv_bin = noted
        """
    )
    assert ran.edges == [("1.1.0", "1.2.0")] and "uv was not found" not in ran.stderr, ran


def test_an_unforeseen_error_in_an_install_is_reported_once(patched):
    ran = patched(
        """
        import uv
        uv.find_uv_bin = lambda: 1 / 0
        """
    )
    assert ran.code == 4 and "Traceback" not in ran.stderr, ran
    assert ran.stderr.count("ZeroDivisionError") == 1, ran
