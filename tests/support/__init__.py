"""Real parts in miniature: wheels, an index on loopback, and the command in a subprocess."""

import os

import pytest

from support.command import Command, Ran
from support.server import Server
from support.wheels import HERE, PURE, Wheel, torch, wheel

__all__ = ["HERE", "PURE", "Command", "Ran", "Server", "Wheel", "posix", "torch", "wheel"]

posix = pytest.mark.skipif(os.name != "posix", reason="needs POSIX")
