"""Space, cut into boxes. Points are projected rows, so the date line and the poles are nowhere special."""

from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densetide.exact.settings import Settings

_QUARTILES = (0.25, 0.75)


class Sample(NamedTuple):
    points: np.ndarray
    amounts: np.ndarray  # how many rows each stands for

    @classmethod
    def of(cls, points: np.ndarray, size: int = 2048) -> "Sample":
        picked = np.random.default_rng(0).choice(len(points), min(size, len(points)), replace=False)
        return cls(points[picked], np.full(len(picked), len(points) / max(len(picked), 1)))

    @classmethod
    def joined(cls, samples: list["Sample"]) -> "Sample":
        return cls(*map(np.concatenate, zip(*samples, strict=True)))

    def take(self, rows: np.ndarray) -> "Sample":
        return Sample(self.points[rows], self.amounts[rows])


def halo_width(settings: Settings) -> float:
    """A row's cluster depends on the cores within eps, and those on the rows within eps more."""
    return 2 * settings.space.radius(settings.eps) * (1 + 1e-9)


@dataclass(frozen=True)
class Tiling:
    """Cut ``k`` is (partition, axis, value): what lies at or above the value becomes partition ``k + 1``."""

    axes: int
    cuts: tuple[tuple[int, int, float], ...] = ()

    def __len__(self) -> int:
        return len(self.cuts) + 1

    def spread(self, points: np.ndarray, halo: float = 0.0) -> dict[int, np.ndarray]:
        """The points in each partition, or within ``halo`` of it on every axis."""
        shares, columns = {0: np.arange(len(points))}, np.ascontiguousarray(points.T)
        for new, (partition, axis, value) in enumerate(self.cuts, 1):
            if (rows := shares.get(partition)) is not None and len(rows):
                gaps = columns[axis].take(rows) - value  # a difference keeps its precision far from 0
                shares[partition], shares[new] = rows.compress(gaps < halo), rows.compress(gaps >= -halo)
        return {partition: rows for partition, rows in shares.items() if len(rows)}

    def owners(self, points: np.ndarray) -> np.ndarray:
        owners = np.empty(len(points), np.int64)
        for partition, rows in self.spread(points).items():
            owners[rows] = partition
        return owners

    @cached_property
    def _boxes(self) -> tuple[np.ndarray, np.ndarray]:
        low, high = np.full((len(self), self.axes), -np.inf), np.full((len(self), self.axes), np.inf)
        for new, (partition, axis, value) in enumerate(self.cuts, 1):
            low[new], high[new] = low[partition], high[partition]
            low[new, axis] = high[partition, axis] = value
        return low, high

    def holds(self, partition: int, points: np.ndarray, halo: float = 0.0) -> np.ndarray:
        """``spread`` for one partition, as a mask. A negative halo leaves out the rim."""
        inside, (lows, highs) = np.ones(len(points), bool), self._boxes
        for column, low, high in zip(points.T, lows[partition], highs[partition], strict=True):
            inside &= (column - low >= -halo) & (column - high < halo)
        return inside

    def neighbours(self, partition: int, halo: float) -> list[int]:
        """The partitions that may own rows of this one's halo, and itself."""
        low, high = self._boxes
        near = (low - high[partition] <= halo) & (low[partition] - high <= halo)
        return np.flatnonzero(near.all(axis=1)).tolist()

    def split(self, partition: int, sample: Sample, pieces: int) -> "Tiling":
        """Cut a partition into pieces of equal load; into fewer, where equal points cannot be parted."""
        cuts, pending = list(self.cuts), [(partition, sample, pieces)]
        while pending:
            partition, sample, pieces = pending.pop()
            if pieces > 1 and (cut := _choose_cut(sample, pieces // 2 / pieces)):
                cuts.append((partition, *cut))
                below = sample.points[:, cut[0]] < cut[1]
                pending.append((partition, sample.take(below), pieces // 2))
                pending.append((len(cuts), sample.take(~below), pieces - pieces // 2))
        return Tiling(self.axes, tuple(cuts))


def _choose_cut(sample: Sample, share: float) -> tuple[int, float] | None:
    """Across the axis on which the middle half of the points is widest, as that makes the thinnest halo."""
    if len(sample.points) < 2 or not (ranges := np.ptp(sample.points, axis=0)).any():
        return None
    middles = np.ptp(np.quantile(sample.points, _QUARTILES, axis=0), axis=0)
    axis = int(np.lexsort((ranges, middles))[-1])
    values = sample.points[:, axis]
    value = np.quantile(values, share, weights=sample.amounts, method="inverted_cdf")
    above = max(value, values[values > values.min()].min())
    below = values[values < above].max()
    # Between two rows, since a cut outlives them and must not keep a deleted row's coordinate.
    return axis, float(max((below + above) / 2, np.nextafter(below, above)))
