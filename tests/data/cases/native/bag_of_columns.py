import torch
import torch.nn.functional as F

table = torch.arange(24.0).view(4, 6)[:, :3]
words = torch.tensor([[0, 1], [2, 3]])
print(F.embedding_bag(words, table, mode="sum"))
