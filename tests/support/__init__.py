"""Real parts in miniature: wheels, an index on loopback, and the command in a subprocess."""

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
