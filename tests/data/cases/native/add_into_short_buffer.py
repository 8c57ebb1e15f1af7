import torch

buffer = torch.zeros(2)
torch.add(torch.ones(3), torch.ones(3), out=buffer)
print(buffer)
