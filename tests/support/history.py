"""A short history of the stand-in torch, with one change in it."""

import functools
import random

from support.wheels import torch

VERSIONS = ("1.0.0", "1.1.0", "1.2.0", "1.2.1", "1.10.0")
EDGE = [("1.1.0", "1.2.0")]
ENDS = ("--from", "1.1", "--to", "1.2.0")
QUICK = ("--repeat", "1", "--no-explain")
SCRIPT = "import torch\nout = torch.pad(torch.ones(2))\nprint(out.shape)\n"


def pad(new):
    return f"NEW = {new}\n\n\ndef pad(x):\n    return ones(x.shape[0] + {4 if new else 2})\n"


def history(**options):
    """``torch.pad`` adds 4 and not 2 from 1.2.0 on, where ``torch.NEW`` is true."""
    return [torch(version, pad(place >= 2), **options) for place, version in enumerate(VERSIONS)]


@functools.cache
def heavy(version, source=""):
    """Compresses fourfold, as torch does, and takes a little over 4 MB."""
    data = random.Random(version).randbytes(1_000_000) + bytes(3_000_000)
    return torch(version, source, files={"torch/lib.bin": data})
