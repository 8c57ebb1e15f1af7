"""A device disagrees with the CPU: VGG's adaptive pooling on a small input.

torchbisect device_against_cpu.py --device cpu --device mps --from 1.12
"""

import torch
from torch import nn

device = torch.device("cpu")  # --device replaces this
layer = nn.AdaptiveAvgPool2d((7, 7))  # EDIT: your layer
image = torch.linspace(0, 1, 512 * 4 * 4).reshape(1, 512, 4, 4)

expected = layer(image)
out = layer.to(device)(image.to(device))
assert torch.allclose(out.to(expected), expected, atol=1e-4), "the values differ from the CPU's"
print(out.shape)
