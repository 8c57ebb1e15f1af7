import subprocess
import sys

import pytest

from support.waiting import eventually
from torchbisect import processes


@pytest.mark.parametrize(("code", "busy"), [("while True: pass", True), ("input()", False)])
def test_a_child_that_works_is_told_from_one_that_waits(code, busy):
    with subprocess.Popen([sys.executable, "-c", code], stdin=subprocess.PIPE) as child:
        try:
            assert eventually(lambda: (processes.cores_used("-c", code) > 0) == busy, 20)
            assert processes.cores_used("-c", "other") == 0
        finally:
            child.kill()
