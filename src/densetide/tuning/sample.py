"""The rows that tuning looks at: a seeded sample, with equal rows folded into weights."""

import math
from typing import NamedTuple

import numpy as np

from densetide.core.metrics import Space
from densetide.tuning.cloud import Cloud

_FEW_PLACES = 30  # with no more distinct rows than this, a pile of equal rows may be a cluster,
_CHANCE_COPIES = 4  # if the typical pile is higher than this


class Sample(NamedTuple):
    cloud: Cloud  # the distinct rows
    weights: np.ndarray  # for each of them
    rows: int  # before folding
    unit: float  # the weight of a typical point
    is_piles: bool

    @property
    def weight(self) -> float:
        return float(self.weights.sum())


def affordable_rows(columns: int) -> int:
    """How many rows can be clustered dozens of times in a few seconds."""
    return 100_000 if columns <= 3 else max(500, int(36_000 / math.sqrt(columns)))


def draw(
    space: Space, coordinates: np.ndarray, weights: np.ndarray | None, most: int, threads: int
) -> Sample:
    """At most so many rows. Every weight must be above 0."""
    if len(coordinates) > most:
        rows = np.sort(np.random.default_rng(0).choice(len(coordinates), most, replace=False))
        coordinates, weights = coordinates[rows], None if weights is None else weights[rows]
    points = space.project(coordinates, threads) + 0.0  # so that -0.0 has the bytes of 0.0
    as_bytes = points.view(f"V{points.shape[1] * points.itemsize}").ravel()
    _, firsts, places = np.unique(as_bytes, return_index=True, return_inverse=True)
    folded, copies = np.bincount(places, weights).astype(np.float64), np.bincount(places)
    is_piles = len(firsts) <= _FEW_PLACES and np.median(copies) > min(len(firsts), _CHANCE_COPIES)
    # Copies count as weight does. A few very heavy points must not set the unit for all the others.
    unit = folded.sum() / len(points) if is_piles else np.minimum(folded, np.quantile(folded, 0.9)).mean()
    cloud = Cloud(space, points[firsts], None if (folded == 1).all() else folded, threads)
    return Sample(cloud, folded, len(points), float(unit), bool(is_piles))
