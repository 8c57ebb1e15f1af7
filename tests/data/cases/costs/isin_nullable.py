import numpy as np
import pandas as pd

series = pd.Series(np.arange(1000), dtype="Int64")
values = np.arange(500, 400_000)
print(sum(series.isin(values).sum() for _ in range(5)))
