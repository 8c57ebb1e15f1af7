import pytest

from support import torch
from support.history import QUICK

VERSIONS = ("1.0.0", "1.1.0", "1.2.0")


@pytest.fixture
def command(torchbisect, index):
    """The arguments of a bisection that ends at 1.1.0 → 1.2.0."""
    index.add(*(torch(version, f"WIDTH = {1 + (version >= '1.2')}") for version in VERSIONS))
    script = torchbisect.write("import torch\ntorch.ones(torch.WIDTH)")
    return [script, "--from", "1.0", "--to", "1.2", *QUICK]
