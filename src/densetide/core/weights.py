"""The check on row weights."""

from typing import Any

import numpy as np

from densetide.core.errors import RowError

HEAVIEST = 1e100


def read_weights(weights: Any, count: int) -> np.ndarray | None:
    """Weights as float64. One weight stands for all rows."""
    if weights is None:
        return None
    values = np.array(weights, dtype=np.float64)
    if values.ndim == 0:
        values = np.full(count, values)
    if values.shape != (count,):
        raise ValueError(f"sample_weight has shape {values.shape}, but there are {count} rows")
    if not (valid := (values >= 0) & (values <= HEAVIEST)).all():
        row = int(valid.argmin())
        raise RowError(row, f"the weight must be a number from 0 to {HEAVIEST:g}, not {values[row]:g}")
    return values
