import torch

values = torch.ones(3, requires_grad=True)
values.std().backward()
print(values.grad)
