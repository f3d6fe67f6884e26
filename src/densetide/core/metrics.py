"""Each metric is a projection of the user's coordinates, followed by one of three norms."""

import math
from collections.abc import Iterable, Iterator
from dataclasses import dataclass, fields, replace
from typing import Any, NamedTuple

import numpy as np

from densetide.core.errors import RowError
from densetide.core.sphere import EARTH_RADIUS, locate_places, name_places, normalise_rows
from densetide.core.state import require
from densetide.core.units import metres, positive, spell_metres
from densetide.index.distance import Ball
from densetide.runtime.jit import kernel
from densetide.runtime.threads import run
from densetide.runtime.vectors import MAXIMUM, SQUARES, SUM

METRICS = ("euclidean", "manhattan", "chebyshev", "cosine", "haversine")
LARGEST = 1e150  # sums of squares stay finite below this
MAX_COLUMNS = 65_536
_WIDEST_COVARIANCE = 4096
_ROWS_PER_CHECK = 4096
_ROUNDING = 2.0**-50  # of a value: a column that varies by no more is constant
_ROUNDING_ROOM = 2.0**-30  # a constant column's spread, beside which its rounding is nothing
_NORMS = {"manhattan": SUM, "chebyshev": MAXIMUM}


def check_metric(metric: Any, known: tuple[str, ...] = METRICS) -> str:
    if not isinstance(metric, str) or metric not in known:
        raise ValueError(f"metric must be one of {', '.join(known)}, not {metric!r}")
    return metric


def ball_of(norm: int, radius: float) -> Ball:
    """The limit for squares is the last one whose root is still within the radius."""
    if norm != SQUARES:
        return Ball(norm, radius)
    limit = radius * radius
    while math.sqrt(larger := math.nextafter(limit, math.inf)) <= radius and limit < larger:
        limit = larger
    return Ball(norm, limit)


class Moments(NamedTuple):
    """All that scaling needs to know of a block of rows."""

    rows: int
    low: np.ndarray
    high: np.ndarray
    mean: np.ndarray
    variance: np.ndarray

    @classmethod
    def of(cls, rows: np.ndarray) -> "Moments":
        return cls(len(rows), rows.min(axis=0), rows.max(axis=0), rows.mean(axis=0), rows.var(axis=0))


@dataclass(frozen=True, eq=False)
class Space:
    """Where distances are measured. Rows become ``(row - shift) / spread``, then the metric applies."""

    metric: str
    shift: np.ndarray | None = None
    spread: np.ndarray | None = None
    whitening: np.ndarray | None = None  # for the Mahalanobis metric
    constant: np.ndarray | None = None  # columns that had one value when they were scaled, and must keep it
    elastic: np.ndarray | None = None  # such columns of a stream, whose spread grows with their values

    @property
    def norm(self) -> int:
        return _NORMS.get(self.metric, SQUARES)

    def radius(self, eps: Any) -> float:
        """The user's eps, as a length between projected points."""
        if self.metric == "haversine":
            angle = metres(eps) / EARTH_RADIUS
            return 2 * math.sin(angle / 2) if angle < math.pi else 3.0
        if isinstance(eps, str):
            raise ValueError(f"eps must be a number, not {eps!r}; only the haversine metric takes a unit")
        if not 1 / LARGEST <= positive(eps, "eps") <= LARGEST:
            raise ValueError(f"eps must lie between {1 / LARGEST:g} and {LARGEST:g}, not {eps!r}")
        if self.metric == "cosine":  # widened by the rounding in unit vectors, so that true ties count
            return math.sqrt(2 * float(eps)) * (1 + 2.0**-48)
        return float(eps)

    def eps(self, radius: float) -> float | str:
        """A length between projected points as a user would give it, to three digits."""
        if self.metric == "haversine":
            return spell_metres(2 * EARTH_RADIUS * math.asin(min(radius / 2, 1)))
        return float(f"{radius * radius / 2 if self.metric == 'cosine' else radius:.3g}")

    def check_scale(self, scale: str | None) -> None:
        if scale not in (None, "standard", "minmax"):
            raise ValueError(f"scale must be standard or minmax, not {scale!r}")
        if scale and self.metric == "haversine":
            raise ValueError("latitude and longitude cannot be scaled")

    def scaled_like(self, blocks: Iterable[np.ndarray], scale: str) -> "Space":
        """Fix each column's scale from blocks of rows. A constant column gets a spread of next to nothing."""
        return self.scaled_by([Moments.of(rows) for rows in blocks if len(rows)], scale)

    def scaled_by(self, summaries: list[Moments], scale: str) -> "Space":
        self.check_scale(scale)
        if not summaries:
            return self
        counts, lows, highs, means, variances = map(np.array, zip(*summaries, strict=True))
        shift, mean = lows.min(axis=0), np.average(means, axis=0, weights=counts)
        spread = highs.max(axis=0) - shift
        rounding = np.maximum(np.abs(shift) * _ROUNDING, 1 / LARGEST)
        constant = spread <= rounding
        if scale == "standard":
            shift = np.where(constant, shift, mean)
            spread = np.sqrt(np.average(variances + (means - mean) ** 2, axis=0, weights=counts))
        spread = np.where(constant, np.maximum(np.abs(shift) * _ROUNDING_ROOM, 1 / LARGEST), spread)
        return replace(self, shift=shift, spread=np.maximum(spread, 1 / LARGEST), constant=constant)

    def made_elastic(self) -> "Space":
        """The same space for a stream, which cannot go back for a better first batch."""
        return replace(self, constant=None, elastic=self.constant)

    def whitened_by(self, covariance: np.ndarray) -> "Space":
        """Measure Mahalanobis distance under this covariance of the scaled columns."""
        try:
            return replace(
                self, whitening=np.ascontiguousarray(np.linalg.inv(np.linalg.cholesky(covariance)).T)
            )
        except np.linalg.LinAlgError:
            raise ValueError("covariance must be a square, positive definite matrix") from None

    def faults(self, coordinates: np.ndarray, names: list[str] | None) -> Iterator[RowError]:
        """An error for each row that this metric cannot take."""
        for start in range(0, len(coordinates), _ROWS_PER_CHECK):
            stop = min(start + _ROWS_PER_CHECK, len(coordinates))
            while start < stop:
                try:
                    self.check(coordinates[start:stop], names)
                    break
                except RowError as error:
                    yield RowError(start + error.row, error.problem)
                    start += error.row + 1

    def check(self, coordinates: np.ndarray, names: list[str] | None = None) -> None:
        """Refuse the first value that this metric cannot take."""
        width = coordinates.shape[1]
        if not 0 < width <= MAX_COLUMNS:
            raise ValueError(f"rows must have 1 to {MAX_COLUMNS:,} columns, not {width:,}")
        if self.metric == "haversine" and width != 2:
            raise ValueError(f"the haversine metric takes two columns, latitude and longitude, not {width}")
        if self.metric == "mahalanobis" and width > _WIDEST_COVARIANCE:
            raise ValueError(
                f"the mahalanobis metric takes at most {_WIDEST_COVARIANCE:,} columns, not {width:,}, as it keeps "
                'a covariance for each pair; use euclidean with scale="standard"'
            )
        bounds = (90.0, 360.0) if self.metric == "haversine" else (LARGEST, LARGEST)
        row, axis = divmod(_first_beyond(coordinates.ravel(), *bounds), width)
        if row >= 0:
            raise RowError(
                row, f"column {repr(names[axis]) if names else axis} {self._fault(coordinates[row], axis)}"
            )
        if self.constant is not None and self.constant.any():
            self._check_constants(coordinates, np.flatnonzero(self.constant), names)
        if self.metric == "cosine" and not (directed := self._scaled(coordinates).any(axis=1)).all():
            raise RowError(
                int(directed.argmin()), "every column is 0, so the row has no direction for cosine"
            )

    def _check_constants(self, coordinates: np.ndarray, axes: np.ndarray, names: list[str] | None) -> None:
        assert self.shift is not None
        values = self.shift[axes]
        varies = np.abs(coordinates[:, axes] - values) > np.maximum(np.abs(values) * _ROUNDING, 1 / LARGEST)
        if varies.any():
            row, at = np.argwhere(varies)[0].tolist()
            raise RowError(
                row,
                f"column {repr(names[axes[at]]) if names else axes[at]} is {coordinates[row, axes[at]]:.15g}, but it "
                f"was {values[at]:.15g} in every row that fixed the scale, so it has none. Start a new state "
                "from rows in which it varies; or retune with --scale none, refresh, and retune with --scale again",
            )

    def _fault(self, row: np.ndarray, axis: int) -> str:
        if not math.isfinite(row[axis]):
            return "is NaN or missing" if math.isnan(row[axis]) else "is infinite (inf)"
        if self.metric != "haversine":
            return f"is {row[axis]:g}, beyond the limit of {LARGEST:g}"
        if axis == 0:
            return (
                f"is {row[0]:g}, but a latitude lies between -90 and 90; are latitude and longitude swapped?"
            )
        return f"is {row[1]:g}, which is not a longitude in degrees"

    def _scaled(self, coordinates: np.ndarray) -> np.ndarray:
        if self.shift is None:
            return coordinates
        return np.clip((coordinates - self.shift) / self.spread, -LARGEST, LARGEST)

    def project(self, coordinates: np.ndarray, threads: int = 1) -> np.ndarray:
        """Checked coordinates as points. A row's point never depends on the rows beside it."""
        coordinates, count = self._scaled(coordinates), len(coordinates)
        if self.metric == "haversine":
            points = np.empty((count, 3))
            run(locate_places, count, coordinates, points, threads=threads, chunk=8192)
        elif self.metric == "cosine":
            points = np.empty_like(coordinates)
            run(normalise_rows, count, coordinates, points, threads=threads, chunk=1024)
        elif self.whitening is not None:
            points = np.zeros_like(coordinates)
            run(_whiten_rows, count, coordinates, self.whitening, points, threads=threads, chunk=1024)
        else:
            points = coordinates
        return points

    def unproject(self, points: np.ndarray) -> np.ndarray:
        """Points, such as centres, in the user's coordinates. Cosine keeps only the direction."""
        if self.metric == "haversine":
            return name_places(points)
        if self.whitening is not None:
            points = points @ np.linalg.inv(self.whitening)
        return points if self.shift is None else points * self.spread + self.shift

    def arrays(self) -> dict[str, np.ndarray]:
        """What a state file must hold to make this space again."""
        return {name: value for name, value in vars(self).items() if isinstance(value, np.ndarray)}

    def require_width(self, width: int) -> None:
        """Check a space that was read from a state."""
        for name, array in self.arrays().items():
            dtype = np.bool_ if name in ("constant", "elastic") else np.float64
            fits = array.shape == (width,) * (1 + (name == "whitening")) and array.dtype == dtype
            require(
                fits and np.isfinite(array).all() and (self.shift is None) == (self.spread is None),
                "the scales",
            )

    @classmethod
    def from_arrays(cls, metric: str, arrays: dict[str, np.ndarray]) -> "Space":
        return cls(metric, *(arrays.get(field.name) for field in fields(cls)[1:]))


@kernel
def _first_beyond(values: np.ndarray, even: float, odd: float) -> int:
    """The first value whose size passes the bound for its even or odd position, or -1."""
    within = 0
    for at in range(len(values)):  # counted first, as a loop with no exit is vectorised
        within += abs(values[at]) <= (odd if at & 1 else even)
    for at in range(len(values) if within < len(values) else 0):
        if not abs(values[at]) <= (odd if at & 1 else even):
            return at
    return -1


@kernel
def _whiten_rows(rows: np.ndarray, whitening: np.ndarray, points: np.ndarray, start: int, stop: int) -> None:
    """A matrix product whose rounding, unlike BLAS's, does not depend on the number of rows."""
    for row in range(start, stop):
        for inner in range(len(whitening)):
            value = rows[row, inner]
            for axis in range(len(whitening)):
                points[row, axis] += value * whitening[inner, axis]
