"""Choose, from the first rows, whatever the settings leave open.

The first rows are kept. Each time their number reaches a *milestone* the choice is made again and
they are learned again, so the summary depends on the rows alone, never on how they were cut into calls.
"""

import numpy as np

from densetide.core.metrics import Space
from densetide.stream.online import Arrivals
from densetide.stream.settings import AUTO, Choice, Settings

LAST_MILESTONE = 4096
_SHRINKAGE = 0.01


def is_open(settings: Settings, space: Space) -> bool:
    """Whether anything has to be chosen from the data."""
    unscaled = settings.scale is not None and space.shift is None
    unwhitened = settings.metric == "mahalanobis" and settings.covariance is None
    return AUTO in (settings.eps, settings.min_weight) or unscaled or unwhitened


def milestone(count: int) -> int:
    """The last milestone that so many rows have reached: four to each doubling."""
    dropped = max(count.bit_length() - 3, 0)
    return min(count >> dropped << dropped, LAST_MILESTONE)


def choose(settings: Settings, space: Space, first: Arrivals) -> Choice:
    if settings.scale is not None and space.shift is None:
        space = space.scaled_like([first.values], settings.scale)
    if settings.metric == "mahalanobis":
        given = settings.covariance
        space = space.whitened_by(
            shrunk_covariance(space.project(first.values)) if given is None else np.array(given)
        )
    radius = None if settings.eps == AUTO else space.radius(settings.eps)
    if radius is not None and settings.min_weight != AUTO:
        return Choice(space, radius, settings.min_weight)
    return _choose_density(settings, space, first, radius)


def _choose_density(settings: Settings, space: Space, first: Arrivals, radius: float | None) -> Choice:
    points = space.project(first.values)[-512:]
    gaps = np.sort(np.linalg.norm(points[:, None] - points[None, :64], axis=2), axis=0)
    radius = radius or float(np.quantile(gaps[min(8, len(points) - 1)], 0.9)) or 1.0
    return Choice(space, radius, 4.0 if settings.min_weight == AUTO else settings.min_weight)


def shrunk_covariance(points: np.ndarray) -> np.ndarray:
    """Correlations shrink toward zero, more so with few rows. A constant column gets variance 1."""
    count, width = points.shape
    centred = points - points.mean(axis=0)
    covariance, trust = centred.T @ centred / count, (1 - _SHRINKAGE) * count / (count + width)
    variances = np.where((np.ptp(points, axis=0) > 0) & (np.diag(covariance) > 0), np.diag(covariance), 1.0)
    return trust * covariance + np.diag(variances - trust * np.diag(covariance))
