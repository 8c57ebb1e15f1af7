"""Something became slow: indexing with numpy arrays.

torchbisect slowdown.py --metric time --from 2.8 --to 2.9
"""

import numpy as np
import torch

torch.set_num_threads(1)  # one thread is much steadier to time
data = torch.zeros(100, 100)
index = np.arange(40_000) % 100

for _ in range(30):  # enough rounds that the slow side takes a second or so
    data[index, index]  # EDIT: the slow operation
