"""An ONNX export changed: the operators in the exported graph.

torchbisect onnx_export.py --from 2.8 --to 2.9

Each release gets what its exporter needs: onnx from 2.0 on, and onnxscript from 2.5 on.
"""

import contextlib
import io
import tempfile

import onnx
import torch
from torch import nn

model = nn.Sequential(nn.Conv2d(3, 4, 3), nn.ReLU(), nn.Flatten()).eval()  # EDIT: your model
example = (torch.zeros(1, 3, 8, 8),)

with tempfile.TemporaryDirectory() as folder:
    with contextlib.redirect_stdout(io.StringIO()):  # the exporter's progress is not the result
        torch.onnx.export(model, example, f"{folder}/model.onnx")
    graph = onnx.load(f"{folder}/model.onnx").graph
print([node.op_type for node in graph.node])
