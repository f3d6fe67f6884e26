"""Lay rows of any width out on a plane, and choose the part of it to show first."""

from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densetide.core.metrics import Space

_FITTED_ROWS, _HOVERED_COLUMNS = 5000, 4
_CROWDED = 5000  # clustered dots


class Plane(NamedTuple):
    place: Callable[[np.ndarray], np.ndarray]  # coordinates to x and y
    axes: tuple[str, str | None]  # None where the axis means nothing
    columns: list[int]  # those that say most about where a row is drawn
    is_map: bool = False
    is_projected: bool = False
    is_even: bool = False  # a step along x is as far as a step along y
    note: str = ""


def plane_for(space: Space, names: list[str], coordinates: np.ndarray, labels: np.ndarray) -> Plane:
    if space.metric == "haversine":
        west = _seam(coordinates[labels >= 0 if (labels >= 0).any() else slice(None), 1])
        return Plane(
            lambda rows: np.column_stack([(rows[:, 1] - west) % 360 + west, rows[:, 0]]),
            (names[1], names[0]),
            [0, 1],
            is_map=True,
        )
    if len(names) == 1:
        return Plane(
            lambda rows: np.column_stack([rows[:, 0], np.random.default_rng(0).random(len(rows))]),
            (names[0], None),
            [0],
            note="There is one column; the height is random, to keep the dots apart.",
        )
    if len(names) == 2:
        return Plane(lambda rows: rows, (names[0], names[1]), [0, 1], is_even=not space.arrays())
    return _principal_plane(space, names, coordinates)


def _seam(longitudes: np.ndarray) -> float:
    """Cut the globe in the widest gap, so that a cluster across the date line stays whole."""
    around = np.sort(longitudes % 360)
    gaps = np.diff(around, append=around[0] + 360)
    return float(around[gaps.argmax()] + gaps.max() / 2) % 360 - 360


def _principal_plane(space: Space, names: list[str], coordinates: np.ndarray) -> Plane:
    """Principal components of the points that distances are measured between."""

    def points_of(rows: np.ndarray) -> np.ndarray:
        return np.nan_to_num(space.project(np.ascontiguousarray(rows)))

    points = points_of(coordinates[:: -(-len(coordinates) // _FITTED_ROWS)])
    reach = np.abs(points - np.median(points, axis=0)).max(axis=1)
    usual = np.quantile(reach, 0.95, method="lower") or np.inf
    points = points[reach <= 10 * usual]  # or one outlier would be an axis
    centre = points.mean(axis=0)
    directions, shares = _principal_directions(points - centre)
    leading = np.abs(directions).argmax(axis=0)
    directions = directions * np.sign(directions[leading, [0, 1]])  # so that the next page is not mirrored
    first, second = (
        f"component {axis + 1} ({shares[axis]:.0%} of the variance; led by {names[leading[axis]]})"
        for axis in (0, 1)
    )
    return Plane(
        lambda rows: (points_of(rows) - centre) @ directions,
        (first, second),
        sorted(np.argsort(-(directions**2) @ shares, kind="stable")[:_HOVERED_COLUMNS].tolist()),
        is_projected=True,
        note=f"The {len(names):,} columns are projected onto two principal components, which hold"
        f" {shares.sum():.0%} of the variance. Clusters that overlap here may be well apart.",
    )


def _principal_directions(points: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """By subspace iteration: a full decomposition takes too long for thousands of columns."""
    points = points / (np.abs(points).max() or 1)
    basis = np.random.default_rng(0).normal(size=(points.shape[1], min(points.shape[1], 12)))
    for _ in range(6):
        basis = np.linalg.qr(points.T @ (points @ basis)).Q
    reduced = points @ basis
    variances, turns = np.linalg.eigh(reduced.T @ reduced)
    return basis @ turns[:, :-3:-1], np.abs(variances[:-3:-1]) / ((points**2).sum() or 1)


def bounds(places: np.ndarray) -> np.ndarray:
    """The low and the high corner."""
    return np.array([places.min(axis=0), places.max(axis=0)])


def first_view(places: np.ndarray, labels: np.ndarray) -> np.ndarray:
    """The corners of what to show first. A wide, thin spread of noise must not shrink the clusters to specks."""
    whole, clustered = _frame(places), places[labels >= 0]
    if len(clustered) < _CROWDED:
        return whole
    middle = np.quantile(places, [0.01, 0.99], axis=0).clip(*whole)
    return bounds(np.vstack([_frame(clustered), middle]))


def _frame(places: np.ndarray) -> np.ndarray:
    """The corners of the bulk of the rows. A place counts once, so a pile of rows at 0, 0 is one outlier."""
    distinct = np.unique(places[:, 0] + 1j * places[:, 1])
    places = np.column_stack([distinct.real, distinct.imag])
    trimmed = 0 if len(places) < 20 else max(1, len(places) // 100)
    low, high = np.sort(places, axis=0)[[trimmed, -1 - trimmed]]
    margin = np.where(high > low, 0.75 * (high - low), np.inf)
    corners = bounds(places[((places >= low - margin) & (places <= high + margin)).all(axis=1)])
    spans = corners[1] - corners[0]
    fallback = spans.max() or max(np.abs(corners).max() * 1e-3, 1e-2)
    return corners + np.outer([-1, 1], np.where(spans > 0, 0, fallback / 2))
