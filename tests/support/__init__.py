"""Real parts in miniature: wheels, an index on loopback, and the command in a process of its own.

    def test_a_change(torchbisect, index):
        index.add(*history())
        ran = torchbisect(torchbisect.write(SCRIPT), *ENDS, *QUICK)
        assert ran.edges == EDGE, ran

Those names come from `support.history`. To keep a test cheap:

- The command is a fork of a process that has imported the tool, with its own folder, variables,
  streams and process group. `torchbisect(..., fresh=True)` starts a new interpreter instead.
- Tests whose `index` serves exactly the same wheels share a cache, and install nothing twice. So
  publish one set of wheels for a whole file, and vary the script. The Python API shares it too
  with `cache_dir=torchbisect.cache_dir`.
- Such a test may find its cache cold or warm. If that matters, mark it `@pytest.mark.own_cache`:
  it may then use `torchbisect.cache`, `index.fail` and `index.downloads`, and rely on
  `index.requests`, on "cached" in a result, and on the lines about downloads.
- What remains is the cost of the runs. Use two releases (`ENDS`), one run of each and no
  explanation (`QUICK`), unless the rest is what is tested.
"""

import os

import pytest

from support.command import Command, Ran
from support.server import Server
from support.wheels import HERE, PURE, Wheel, torch, wheel
from torchbisect.model.errors import InputError
from torchbisect.run import sandbox

__all__ = ["HERE", "PURE", "Command", "Ran", "Server", "Wheel", "torch", "wheel"]


def _no_sandbox() -> str:
    try:
        sandbox.require()
    except InputError as refusal:
        return refusal.message
    return ""


posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
sandboxed = pytest.mark.skipif(bool(_why := _no_sandbox()), reason=_why)
