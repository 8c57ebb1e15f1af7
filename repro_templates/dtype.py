"""A result's dtype changed: a comparison of two tensors.

torchbisect dtype.py --from 1.1 --to 1.3
"""

import torch

out = torch.arange(4) > 1  # EDIT: your expression
print(out.dtype)
