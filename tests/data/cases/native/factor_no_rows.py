import torch

u, s, v = torch.svd(torch.ones(0, 3))
print(u.shape, s.shape, v.shape)
