"""Indexed points, and the two questions that tuning asks of them."""

import math

import numpy as np

from densetide.core.metrics import LARGEST, Space, ball_of
from densetide.dbscan.clustering import Clustering, cluster
from densetide.dbscan.cores import UNWEIGHTED, Density, find_cores, whole_weights
from densetide.index.distance import LEAF
from densetide.index.packing import pack
from densetide.index.sieve import NO_SIEVE

SPHERICAL = ("cosine", "haversine")
_PROBES = 256
_PRECISION = 1.01
_ON_SPHERE = (1e-9, 2.0)  # below this, unit vectors differ only by rounding


def plain_radius(space: Space, radius: float) -> float:
    """The nearest radius that can be given as an eps of three digits."""
    least, most = _limits(space)
    return space.radius(space.eps(min(max(radius, least), most)))


def _limits(space: Space) -> tuple[float, float]:
    return _ON_SPHERE if space.metric in SPHERICAL else (1 / LARGEST, LARGEST)


class Cloud:
    """Projected points in a tree. Without weights, each weighs 1."""

    def __init__(self, space: Space, points: np.ndarray, weights: np.ndarray | None, threads: int) -> None:
        self.space, self.weights, self.threads, self.count = space, weights, threads, len(points)
        self.tree = pack(points, threads)
        rows = np.random.default_rng(0).choice(self.count, min(self.count, _PROBES), replace=False)
        leaves, lanes = np.divmod(self.tree.slots[rows].astype(np.int64), LEAF)
        self._probes = np.column_stack([leaves, 1 << lanes])

    def density(self, threshold: float) -> tuple[np.ndarray, int]:
        """The weights and a threshold, as the kernels take them."""
        if self.weights is None:
            return UNWEIGHTED, math.ceil(threshold)
        return whole_weights(self.weights, float(threshold))

    def cluster(self, radius: float, threshold: float) -> Clustering:
        density = Density(ball_of(self.space.norm, radius), *self.density(threshold))
        return cluster(self.tree, density, self.count, self.threads)

    def radius_for(self, density: tuple[np.ndarray, int], share: float) -> float:
        """The least radius at which this share of the points is core: a quantile of the k-distance."""
        (low, high), probes, wanted = _limits(self.space), self._probes, max(share * len(self._probes), 1)
        while high > low * _PRECISION:
            middle = math.sqrt(low * high)
            asked = Density(ball_of(self.space.norm, middle), *density)
            core = find_cores(self.tree, NO_SIEVE, asked, probes, self.threads).cores != 0
            if core.sum() >= wanted:
                high, probes = middle, probes[core]
            else:
                low, probes, wanted = middle, probes[~core], wanted - core.sum()
        return high

    def spacing(self, neighbours: int, share: float) -> float:
        """The radius within which this share of the points has so many points, whatever they weigh."""
        return self.radius_for((UNWEIGHTED, min(neighbours, self.count)), share)
