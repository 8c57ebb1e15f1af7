"""A file, a link or a command becomes a workload."""

from torchbisect.workload.devices import as_saved, on_device
from torchbisect.workload.loading import SUFFIXES, from_command, is_link, load
from torchbisect.workload.needs import beside
from torchbisect.workload.workload import Workload

__all__ = [
    "SUFFIXES",
    "Workload",
    "as_saved",
    "beside",
    "from_command",
    "is_link",
    "load",
    "on_device",
]
