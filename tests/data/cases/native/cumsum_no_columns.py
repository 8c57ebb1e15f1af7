import torch

x = torch.ones(3, 0, requires_grad=True)
x.cumsum(1).sum().backward()
print(x.grad.shape)
