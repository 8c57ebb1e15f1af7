import torch

x = torch.ones(4, 6).t()[::2]
print(torch.zeros_like(x).stride())
