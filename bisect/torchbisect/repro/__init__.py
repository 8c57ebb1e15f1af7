"""A file or a link becomes a runnable script and its requirements."""

from torchbisect.repro.devices import on_device
from torchbisect.repro.loading import SUFFIXES, is_link, load
from torchbisect.repro.script import Script

__all__ = ["SUFFIXES", "Script", "is_link", "load", "on_device"]
