import os
import subprocess
import sys
import zipfile
from io import BytesIO

import pytest

from support import torch
from support.command import variables
from support.history import ENDS, SCRIPT, history, pad


def unpack(source, folder):
    zipfile.ZipFile(BytesIO(torch("9.0.0", source).data)).extractall(folder)


def bisected(torchbisect, index, script, *predicate):
    index.add(*history())
    words = *ENDS, "--repeat", "2", "--no-explain", "--json", "result.json"
    ran = torchbisect(torchbisect.write(script), *words, *predicate)
    assert ran.code == 0, ran


def checked(torchbisect, source):
    """Run `check` with a checkout of torch that ends in `source`."""
    checkout = torchbisect.folder.parent / "checkout"
    unpack(source, checkout)
    words = "check", "repro.py", "--result", "result.json"
    return torchbisect(*words, env={"PYTHONPATH": str(checkout)}, fresh=False)


@pytest.mark.parametrize(
    ("script", "predicate"),
    [
        (SCRIPT, ("--expect", "out.shape[0] == 4")),
        ("import torch, os\nprint(int.from_bytes(os.urandom(4), 'big'), torch.NEW)\ntorch.pad", ()),
        ("import logging, torch\nlogging.warning(torch.NEW)", ()),
        ("import torch\nopen('out.txt', 'w').write(f'{torch.NEW}')\nprint('saved')", ()),
        ("import torch\nfor n in range(6000): print('x' * 20, n, n == 3000 and torch.NEW)", ()),
        ("import torch\nlosses = [0.5] * 5000\nlosses[2222] += torch.NEW", ()),
        ("Fails:\n```\nimport torch\nint('x')\n```\nAnd:\n```\nprint(torch.NEW)\n```", ()),
    ],
)
def test_old_new_and_neither(torchbisect, index, script, predicate):
    bisected(torchbisect, index, script, *predicate)
    for source, code in ((pad(False), 0), (pad(True), 1), ("", 125)):
        ran = checked(torchbisect, source)
        assert ran.code == code, ran


def test_an_argument_in_the_home_folder_is_found_again(torchbisect, index, tmp_path):
    home = tmp_path / "home"
    home.mkdir()
    (home / "data.txt").write_text("3")
    torchbisect.env |= {"HOME": str(home), "USERPROFILE": str(home)}
    script = "import sys, torch\nprint(open(sys.argv[1]).read(), torch.NEW)"
    bisected(torchbisect, index, script, "--", home / "data.txt")
    assert str(home) not in (torchbisect.folder / "result.json").read_text("utf-8")
    assert checked(torchbisect, pad(True)).code == 1


def test_a_secret_argument_has_to_be_given_again(torchbisect, index):
    bisected(torchbisect, index, SCRIPT, "--", "--token", "0a1b2c3d4e5f")
    ran = torchbisect("check", "repro.py", "--result", "result.json")
    assert ran.code == 2, ran
    assert "after --" in ran.stderr


def test_with_git_bisect(torchbisect, index):
    bisected(torchbisect, index, SCRIPT)
    for source in ("", "raise ImportError"):
        assert checked(torchbisect, source).code == 125
    checkout = torchbisect.folder / "checkout"
    checkout.mkdir()
    env = variables({"PYTHONPATH": str(checkout), "GIT_CONFIG_GLOBAL": os.devnull})

    def git(*words):
        command = ["git", "-c", "user.name=test", "-c", "user.email=test@example.com", *words]
        return subprocess.check_output(command, cwd=checkout, env=env, text=True)

    git("init", "-q")
    for number in range(5):
        unpack("def broken(:" if number == 2 else pad(number >= 4), checkout)
        git("add", "-A")
        git("commit", "-q", "--allow-empty", "-m", f"step {number}")
    git("bisect", "start", "HEAD", "HEAD~4")
    check = "-m", "torchbisect", "check", "../repro.py", "--result", "../result.json"
    with pytest.raises(subprocess.CalledProcessError):
        git("bisect", "run", sys.executable, *check[:-1], "missing.json")
    assert "Neither" in git("bisect", "run", sys.executable, *check)
    assert git("log", "-1", "--format=%s", "refs/bisect/bad") == "step 4\n"
