"""A network rejects some input sizes: a stack of pooling layers.

torchbisect input_sizes.py --from 1.1 --to 1.3
"""

import torch
from torch import nn

model = nn.Sequential(*[nn.MaxPool2d(2) for _ in range(5)])  # EDIT: your network

for size in (224, 64, 32, 16):  # EDIT: your sizes
    out = model(torch.zeros(1, 3, size, size))
    print(size, out.shape)
