import torch
import torch.nn.functional as F

images = torch.ones(0, 3, 4, 4)
print(F.pad(images, (1, 1, 1, 1), mode="replicate").shape)
