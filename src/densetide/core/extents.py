"""The centre and extent of each cluster."""

import numpy as np

from densetide.core.metrics import Space
from densetide.runtime.jit import kernel


def measure_clusters(
    space: Space, coordinates: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int
) -> dict[str, np.ndarray]:
    """Each cluster's weight, its weighted ``centre``, and the ``low`` and ``high`` corners around it.

    Longitudes run east from ``low`` to ``high``, so across the date line ``low`` is the larger.
    """
    on_earth = space.metric == "haversine"
    weight, centre, low, high = _measure(
        space.project(coordinates) if on_earth else coordinates, labels, weights, count
    )
    if on_earth and count:
        centre = space.unproject(centre)
        east = _wrap(coordinates[:, 1] - centre[labels, 1])
        _, _, low, high = _measure(np.column_stack([coordinates[:, 0], east]), labels, weights, count)
        low[:, 1], high[:, 1] = _wrap(low[:, 1] + centre[:, 1]), _wrap(high[:, 1] + centre[:, 1])
    width = coordinates.shape[1]
    return {"weight": weight, "centre": centre[:, :width], "low": low[:, :width], "high": high[:, :width]}


def _wrap(longitudes: np.ndarray) -> np.ndarray:
    return longitudes - 360 * np.round(longitudes / 360)


def _measure(
    values: np.ndarray, labels: np.ndarray, weights: np.ndarray, count: int
) -> tuple[np.ndarray, ...]:
    shape = (count, values.shape[1])
    weight = np.zeros(count)
    centre = np.zeros(shape)
    low = np.full(shape, np.inf)
    high = np.full(shape, -np.inf)
    _accumulate(values, labels.astype(np.int32, copy=False), weights, (weight, centre, low, high))
    return weight, centre, low, high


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
