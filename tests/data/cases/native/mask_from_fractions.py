import torch

print(torch.tensor([0.0, 0.5, 1.0], dtype=torch.bool))
