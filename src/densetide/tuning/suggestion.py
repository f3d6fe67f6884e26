"""eps and min_samples for a table: the steadiest clustering of a sample, restated for all the rows."""

import math
from dataclasses import dataclass
from functools import cached_property
from numbers import Integral

import numpy as np

from densetide.core.metrics import Space
from densetide.core.table import Table
from densetide.runtime.threads import announce
from densetide.tuning.cloud import Cloud, plain_radius
from densetide.tuning.sample import affordable_rows, draw
from densetide.tuning.stability import Scored, rank, usual_thresholds
from densetide.tuning.sweep import Trial, likeness

_REFINEMENTS = 12
_ALTERNATIVES = 5
_MOST_NEIGHBOURS = 200  # more would slow every later refresh, and sharpen the clusters little


@dataclass(frozen=True, repr=False)
class Suggestion:
    """Parameters for DBSCAN, and why.

    Both tables have the columns ``eps``, ``min_samples``, ``clusters``, ``noise`` and ``largest`` (shares
    of the weight) and ``stability``, measured on ``sampled`` of the ``rows``. ``alternatives`` starts
    with the suggestion, and goes on to the best clusterings that differ; ``evidence`` has every trial.
    """

    eps: float | str
    min_samples: int
    alternatives: Table
    evidence: Table
    rows: int
    sampled: int

    def _heading(self) -> str:
        basis = f"{self.sampled:,} of " * (self.sampled < self.rows) + f"{self.rows:,}"
        return f"eps={self.eps!r}, min_samples={self.min_samples}, from {basis} row{'s' * (self.rows > 1)}"

    def __repr__(self) -> str:
        return f"{self._heading()}\n{self.alternatives!r}"

    def _repr_html_(self) -> str:
        return f"<p>{self._heading()}</p>{self.alternatives._repr_html_()}"


def suggest(
    space: Space, coordinates: np.ndarray, weights: np.ndarray | None, min_samples: int | None, threads: int
) -> Suggestion:
    """The rows must have been checked. A ``min_samples`` that is given is kept."""
    if min_samples is not None and not (isinstance(min_samples, Integral) and 1 <= min_samples < 2**50):
        raise ValueError(f"min_samples must be a whole number of at least 1, not {min_samples!r}")
    if weights is not None and not weights.all():
        coordinates, weights = coordinates[weights > 0], weights[weights > 0]
    if not len(coordinates):
        raise ValueError("eps cannot be chosen without a row that has coordinates and a weight above 0")
    announce("choosing eps")
    whole = _Whole(space, coordinates, weights, min_samples, threads)
    ranked = rank(whole.sample, whole.thresholds(), _REFINEMENTS).trials
    best = _distinct(ranked)
    every = sorted(ranked, key=lambda entry: (entry.trial.threshold, entry.trial.radius))
    restated = [whole.restate(entry.trial) for entry in best]
    as_tried = [(entry.trial.radius, whole.scaled_up(entry.trial.threshold)) for entry in every]
    return Suggestion(
        space.eps(restated[0][0]),
        restated[0][1],
        _tabulate(space, best, restated),
        _tabulate(space, every, as_tried),
        len(coordinates),
        whole.sample.rows,
    )


class _Whole:
    """All the rows and their sample, and how parameters for one translate to the other."""

    def __init__(
        self,
        space: Space,
        rows: np.ndarray,
        weights: np.ndarray | None,
        min_samples: int | None,
        threads: int,
    ) -> None:
        self.space = space
        self.rows = rows
        self.weights = weights
        self.given = min_samples
        self.threads = threads
        self.sample = draw(space, rows, weights, affordable_rows(rows.shape[1]), threads)
        self.factor = len(rows) / self.sample.rows

    @cached_property
    def cloud(self) -> Cloud:
        return Cloud(self.space, self.space.project(self.rows, self.threads), self.weights, self.threads)

    def thresholds(self) -> list[float]:
        """Weights in the sample, each of which stands for a whole ``min_samples``."""
        usual = usual_thresholds(self.sample)
        if self.given and (self.factor == 1 or self.given / self.factor >= usual[0]):
            return [self.given / self.factor]
        # Also for a given one that comes to too few neighbours in the sample to measure density.
        tried = {max(weight, 1 / self.factor) for weight in usual}
        return sorted(tried if self.factor > 1 else set(map(self.scaled_up, tried)))

    def scaled_up(self, threshold: float) -> int:
        return min(max(1, round(threshold * self.factor)), 2**50 - 1)

    def restate(self, trial: Trial) -> tuple[float, int]:
        """A radius and ``min_samples`` that cut all the rows at the trial's density.

        The radius stays if the threshold can grow with the number of rows. If not, it shrinks as the
        k-distance does, which assumes nothing about the dimension of the data.
        """
        equal = self.scaled_up(trial.threshold)
        wanted = self.given or min(equal, math.ceil(_MOST_NEIGHBOURS * self.sample.unit))
        if self.factor == 1 or (self.given is None and equal < 2 * wanted) or wanted == equal:
            return trial.radius, equal
        share, small = min(max(trial.core, 0.1), 0.99), self.sample.cloud
        before = small.radius_for(small.density(trial.threshold), share)
        after = self.cloud.radius_for(self.cloud.density(wanted), share)
        radius = trial.radius * after / before
        if self.given:  # so few neighbours leave hardly any border: what was clustered has to be core
            radius = max(
                radius, self.cloud.radius_for(self.cloud.density(wanted), min(1 - trial.noise, 0.99))
            )
        # Rounded coordinates lie on a lattice, which falls apart below its spacing.
        is_rounded = small.count < 0.9 * self.sample.rows
        least = 1.5 * small.spacing(2, 0.5) if is_rounded else 0.0
        radius = min(max(radius, least), trial.radius)
        return plain_radius(self.space, radius), wanted


def _distinct(ranked: list[Scored]) -> list[Scored]:
    """The best trials that a user would not take for one another."""
    kept = ranked[:1]
    for entry in ranked[1:]:
        shares = entry.trial.shares
        clustered = shares > 0
        if len(kept) < _ALTERNATIVES and entry.trial.noise < 0.7 and clustered.any():
            alike = (likeness(shares, other.trial.shares)[clustered].mean() for other in kept)
            kept += [entry] * bool(max(alike) < 0.7)
    return kept


def _tabulate(space: Space, entries: list[Scored], parameters: list[tuple[float, int]]) -> Table:
    trials = [entry.trial for entry in entries]
    return Table(
        {
            "eps": np.array([space.eps(radius) for radius, _ in parameters]),
            "min_samples": np.array([count for _, count in parameters], np.int64),
            "clusters": np.array([trial.clusters for trial in trials]),
            "noise": np.round([trial.noise for trial in trials], 3),
            "largest": np.round([trial.largest for trial in trials], 3),
            "stability": np.round([entry.stability for entry in entries], 3),
        }
    )
