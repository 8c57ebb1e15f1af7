import pytest

from torchbisect.repro.reach import keeps_to_itself


@pytest.mark.parametrize(
    "source",
    [
        "import torch, math\nprint(torch.ones(2) * math.pi)",
        "from torch import nn\nnn.Linear(1, 1).eval().load_state_dict({})",
        "from torch.utils.data import DataLoader\nnext(iter(DataLoader([1])))",
        "import torch\n# torch.save(x, 'x.pt')\nprint('open')",
        "import torch\ntry:\n    torch.ones(-1)\nexcept RuntimeError:\n    pass",
    ],
)
def test_a_script_that_only_computes(source):
    assert keeps_to_itself(source, sandboxed=False)


@pytest.mark.parametrize(
    "source",
    [
        "import torch\ntorch.save(1, 'model.pt')",
        "from torch import save as keep\nkeep(1, 'model.pt')",
        "import torch\ntorch.load('model.pt')",
        "import numpy as np\nnp.ones(1).tofile('x')",
        "open('x', 'w')",
        "import torch\ntorch.onnx.export(1, 2, 'model.onnx')",
        "import torch.distributed as d\nd.init_process_group('gloo')",
        "from torch.distributed import *",
        "from torch.utils.tensorboard import SummaryWriter",
        "import torch\ntorch.hub.list('a/b')",
        "import torch\ntorch.os.mkdir('x')",
        "import helpers",
        "from . import math",
        "eval(input())",
        "__import__('socket')",
    ],
)
def test_a_script_that_may_reach_further(source):
    assert not keeps_to_itself(source, sandboxed=False)
    assert keeps_to_itself(source, sandboxed=True)


@pytest.mark.parametrize(
    "source",
    [
        "import time",
        "from time import perf_counter as now",
        "from datetime import datetime",
        "from torch.utils.benchmark import Timer",
        "import torch\ntorch.autograd.profiler.profile()",
        "import torch\ntorch.compile(abs)",
        "def (",
    ],
)
def test_a_sandbox_does_not_hide_the_load_of_the_machine(source):
    assert not keeps_to_itself(source, sandboxed=True)
