"""An output shape changed: a convolution with circular padding.

torchbisect circular_padding.py --from 1.4 --to 1.6
"""

import torch
from torch import nn

layer = nn.Conv2d(10, 10, kernel_size=5, padding=4, padding_mode="circular")  # EDIT: your layer
out = layer(torch.zeros(1, 10, 26, 26))
print(out.shape)
