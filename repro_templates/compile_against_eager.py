"""torch.compile disagrees with eager: a convolution that masks its weights.

torchbisect compile_against_eager.py --from 2.3.1 --to 2.4.0
"""

import torch
from torch import nn


class Masked(nn.Conv2d):  # EDIT: your model
    def __init__(self):
        super().__init__(3, 16, kernel_size=7, padding=3)
        self.register_buffer("mask", torch.ones_like(self.weight).tril())

    def forward(self, image):
        self.weight.data *= self.mask
        return super().forward(image)


model = nn.Sequential(Masked(), nn.ReLU(), nn.Conv2d(16, 4, kernel_size=1)).eval()
image = torch.ones(2, 3, 32, 32)
with torch.no_grad():
    expected = model(image)
    out = torch.compile(model)(image)
assert torch.allclose(out, expected, atol=1e-4), "the values differ from eager's"
print(out.shape)
