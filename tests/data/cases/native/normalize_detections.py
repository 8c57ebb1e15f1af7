import torch

regions = torch.ones(0, 4, 3, 3)
print(torch.nn.GroupNorm(2, 4)(regions).shape)
