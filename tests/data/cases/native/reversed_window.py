import torch

signal = torch.arange(6.0)
print(signal.as_strided((2,), (-1,), 1))
