"""Which rows are drawn, so that a page stays small whatever the model holds."""

import numpy as np

_ROWS_PER_CLUSTER = 10
_CELLS = 20_000_000  # of coordinates, copied out of a wide model


def sample(labels: np.ndarray, limit: int, width: int = 1) -> np.ndarray:
    """Rows at random, in random order. A cluster too small to be met by chance has its odds raised."""
    limit, draws = min(limit, _CELLS // max(width, 1)), np.random.default_rng(0).random(len(labels))
    if len(labels) <= limit:
        return np.argsort(draws)
    expected = np.bincount(labels + 1) * (limit / len(labels))
    draws *= np.minimum(expected / _ROWS_PER_CLUSTER, 1)[labels + 1]
    rows = np.argpartition(draws, limit)[:limit]
    return rows[np.argsort(draws[rows])]
