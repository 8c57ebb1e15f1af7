import torch

points = torch.arange(60.0).view(30, 2).requires_grad_()
torch.cdist(points, points).sum().backward()
print(torch.isnan(points.grad).any())
