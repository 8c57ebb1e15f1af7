"""A steady change is searched on single runs, and confirmed once."""

import pytest

from support import torch

BEHAVIOURS = {
    "exception": "assert not torch.NEW",
    "shape": "torch.ones(1 + torch.NEW)",
    "output": "print('size', 3 + torch.NEW)",
    "values": "size = 3 + torch.NEW",
}


@pytest.mark.parametrize("kind", BEHAVIOURS)
def test_a_steady_change_among_six_releases_takes_fourteen_runs(torchbisect, index, kind):
    """Halving takes longest to find a change in the fifth."""
    index.add(*(torch(f"1.{minor}.0", f"NEW = {minor >= 4}") for minor in range(6)))
    torchbisect.write(f"import torch\n{BEHAVIOURS[kind]}\n")
    ran = torchbisect("repro.py", "--from", "1.0", "--to", "1.5", "--no-explain", "-v")
    assert (ran.edges, ran.result["changes"][0]["kind"]) == ([("1.3.0", "1.4.0")], kind)
    searching, _, confirming = ran.stderr.partition("Probably torch 1.3.0 → 1.4.0 (unconfirmed)")
    runs = [part.count("running repro.py in") for part in (searching, confirming)]
    assert min(runs) >= 5
    assert sum(runs) <= 14
