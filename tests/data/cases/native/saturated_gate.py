import torch
import torch.nn.functional as F

logits = torch.tensor([-3.0, 0.0, 3.0], requires_grad=True)
F.hardsigmoid(logits).sum().backward()
print(logits.grad)
