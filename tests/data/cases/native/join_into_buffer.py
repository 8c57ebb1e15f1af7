import torch

buffer = torch.zeros(3, 4).t()
torch.cat([torch.ones(2, 3), torch.ones(2, 3)], out=buffer)
print(buffer.stride())
