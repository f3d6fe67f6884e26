"""Haversine and cosine distances, as straight lines between points of the unit sphere."""

import math

import numpy as np

from densetide.runtime.jit import helper, kernel

EARTH_RADIUS = 6_371_008.8  # metres

_SINE = tuple((-1) ** term / math.factorial(2 * term + 1) for term in range(8, -1, -1))
_COSINE = tuple((-1) ** term / math.factorial(2 * term) for term in range(8, -1, -1))


@helper
def _sine_cosine(degrees: float) -> tuple[float, float]:
    """Quicker than the C library, the same on every machine, and exact at poles and the date line."""
    quarter = np.floor(degrees / 90 + 0.5)
    angle = (degrees - 90 * quarter) * (math.pi / 180)
    sine = cosine = 0.0
    for term in range(len(_SINE)):
        sine, cosine = sine * (angle * angle) + _SINE[term], cosine * (angle * angle) + _COSINE[term]
    sine, turn = sine * angle, int(quarter)
    sine, cosine = (cosine, -sine) if turn & 1 else (sine, cosine)
    return (-sine, -cosine) if turn & 2 else (sine, cosine)


@kernel
def locate_places(places: np.ndarray, points: np.ndarray, start: int, stop: int) -> None:
    for row in range(start, stop):
        height, radius = _sine_cosine(places[row, 0])
        east, ahead = _sine_cosine(places[row, 1])
        points[row, 0], points[row, 1], points[row, 2] = radius * ahead, radius * east, height


@kernel
def normalise_rows(vectors: np.ndarray, points: np.ndarray, start: int, stop: int) -> None:
    """Dividing by the largest value first keeps squares in range. A row of zeros becomes NaN."""
    for row in range(start, stop):
        largest = total = 0.0
        for value in vectors[row]:
            largest = max(largest, abs(value))
        for axis in range(vectors.shape[1]):
            points[row, axis] = vectors[row, axis] / largest
        for value in points[row]:
            total += value * value
        for axis in range(vectors.shape[1]):
            points[row, axis] /= np.sqrt(total)


def name_places(points: np.ndarray) -> np.ndarray:
    """The latitude and longitude, in degrees, in whose direction each point lies."""
    x, y, z = points.T
    return np.degrees(np.column_stack([np.arctan2(z, np.hypot(x, y)), np.arctan2(y, x)]))
