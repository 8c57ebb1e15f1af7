import torch

x = torch.tensor([-2.0, 3.0], requires_grad=True)
activation = torch.nn.LeakyReLU(-0.5, inplace=True)
activation(x * 2).sum().backward()
print(x.grad)
