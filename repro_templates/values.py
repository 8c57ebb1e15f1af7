"""The numbers changed: bilinear interpolation to a width of one.

torchbisect values.py --from 1.9 --to 1.10
"""

import torch
import torch.nn.functional as F

# Inputs and weights are best spelled out: one seed can give other numbers in another release.
image = torch.linspace(0, 1, 25).reshape(1, 1, 5, 5)
out = F.interpolate(image, size=(3, 1), mode="bilinear", align_corners=False)  # EDIT: your call
print(out.flatten())
