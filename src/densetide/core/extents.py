"""The centre and extent of each cluster."""

from collections.abc import Callable, Iterable, Sequence

import numpy as np

from densetide.core.metrics import Space
from densetide.runtime.jit import kernel

#: Some rows' coordinates, the position of each one's cluster or -1, and their weights.
Members = tuple[np.ndarray, np.ndarray, np.ndarray]


def measure_clusters(
    space: Space, pieces: Callable[[], Iterable[Members]], count: int, width: int
) -> dict[str, np.ndarray]:
    """Each cluster's weight, its weighted ``centre``, and the ``low`` and ``high`` corners around it.

    Longitudes run east from ``low`` to ``high``, so across the date line ``low`` is the larger.
    """
    if space.metric != "haversine" or not count:
        weight, centre, low, high = _measure(pieces(), count, width)
    else:
        weight, centre, _, _ = _measure(
            ((space.project(places), *rest) for places, *rest in pieces()), count, 3
        )
        centre = space.unproject(centre)
        turned = (
            (np.column_stack([places[:, 0], _wrap(places[:, 1] - centre[labels, 1])]), labels, weights)
            for places, labels, weights in pieces()
        )
        _, _, low, high = _measure(turned, count, 2)
        low[:, 1], high[:, 1] = _wrap(low[:, 1] + centre[:, 1]), _wrap(high[:, 1] + centre[:, 1])
    return {"weight": weight, "centre": centre, "low": low, "high": high}


def _wrap(longitudes: np.ndarray) -> np.ndarray:
    return longitudes - 360 * np.round(longitudes / 360)


def _measure(pieces: Iterable[Sequence[np.ndarray]], count: int, width: int) -> tuple[np.ndarray, ...]:
    shape = (count, width)
    totals = np.zeros(count), np.zeros(shape), np.full(shape, np.inf), np.full(shape, -np.inf)
    for values, labels, weights in pieces:
        _accumulate(values, labels.astype(np.int32, copy=False), weights, totals)
    return totals


@kernel
def _accumulate(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, totals: tuple[np.ndarray, ...]
) -> None:
    weight, centre, low, high = totals
    for row in range(len(values)):
        label = labels[row]
        if label >= 0:
            weight[label] += weights[row]
            share = weights[row] / weight[label] if weight[label] else 1.0
            for axis in range(values.shape[1]):
                value = values[row, axis]
                centre[label, axis] += (value - centre[label, axis]) * share
                low[label, axis], high[label, axis] = (
                    min(low[label, axis], value),
                    max(high[label, axis], value),
                )
