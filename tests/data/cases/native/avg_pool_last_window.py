import torch

pool = torch.nn.AvgPool2d(1, stride=2, ceil_mode=True)
print(pool(torch.ones(1, 1, 4, 4)).flatten())
