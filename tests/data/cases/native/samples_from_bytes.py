import numpy as np
import torch

samples = np.frombuffer(b"\x01\x02\x03", dtype=np.uint8)
print(torch.from_numpy(samples))
