import hashlib
import json

import pytest

from support import torch
from support.history import QUICK, SCRIPT, pad

DAYS = [f"2.1.0.dev202306{day:02}" for day in range(1, 8)]


def sha(text):
    return hashlib.sha1(text.encode()).hexdigest()


@pytest.fixture
def nightly(torchbisect, index):
    """Runs the command on PyTorch's layout, where the change came with build number `first`."""

    def run(first, *words):
        for version, new in (("2.0.0", False), ("2.0.1", False), ("2.1.0", True)):
            index.add(torch(version, pad(new)))
            index.add(torch(f"{version}+cpu", pad(new)), folder="cpu")
        for place, day in enumerate(DAYS):
            index.add(torch(f"{day}+cpu", pad(place >= first)), folder="nightly/cpu", hashed=False)
            commit = {"commit": {"message": f"2023-06-01 nightly release ({sha('main' + day)})"}}
            path = f"/api/repos/pytorch/pytorch/commits/{sha(day)}?per_page=1"
            index.static[path] = json.dumps(commit).encode()
        env = {
            "TORCHBISECT_INDEX": None,
            "UV_DEFAULT_INDEX": index.url,
            "TORCHBISECT_PYTORCH_INDEX": index.pytorch,
            "GITHUB_API_URL": f"{index.base}/api",
        }
        return torchbisect(torchbisect.write(SCRIPT), *QUICK, *words, env=env)

    return run


def test_down_to_two_builds_and_their_commits(nightly):
    ran = nightly(4, "--from", "2.0", "--to", "2.1", "--nightly")
    assert ran.edges == [(DAYS[3], DAYS[4])], ran
    (change,) = ran.result["changes"]
    old, new = sha("main" + DAYS[3]), sha("main" + DAYS[4])
    assert change["links"][0]["url"].endswith(f"/compare/{old}...{new}")
    assert f"git bisect start {new} {old}" in change["commands"][-1]["text"]


@pytest.mark.own_cache
def test_dates_as_bounds_without_github(nightly, index):
    index.fail("/api/", 503)
    ran = nightly(2, "--from", "2023-06-02", "--to", "20230604")
    assert ran.edges == [(DAYS[1], DAYS[2])], ran
    assert "could not be read from GitHub" in ran.result["changes"][0]["evidence"][-1]


def test_the_builds_that_are_needed_are_gone(nightly):
    ran = nightly(0, "--from", "2.0.1", "--to", "2.1", "--nightly")
    assert ran.edges == [("2.0.1", DAYS[0])], ran
    assert "are gone" in ran.stdout
