import torch

image = torch.empty(4, 4, dtype=torch.uint8)
print(image.random_(0, 300).shape)
