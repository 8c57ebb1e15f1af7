import torch

north = torch.tensor([1.0, 2.0])
east = torch.tensor([1.0, 1.0], dtype=torch.float64)
print(torch.atan2(north, east))
