import torch
import torch.nn.functional as F

image = torch.arange(4.0).view(1, 1, 2, 2)
grid = torch.ones(1, 1, 1, 2, requires_grad=True)
F.grid_sample(image, grid, padding_mode="border", align_corners=True).sum().backward()
print(grid.grad.flatten())
