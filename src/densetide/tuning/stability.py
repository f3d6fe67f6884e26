"""Score trials by how long their clusters last as the radius changes.

The constants were set on the sets that the benchmark marks as developed on, and on generated ones.
"""

import math
from collections.abc import Iterable
from functools import cache, partial
from typing import NamedTuple

import numpy as np

from densetide.tuning.sample import Sample
from densetide.tuning.sweep import Trial, likeness, sweep

_MOSTLY_CORE = 0.9
# The lifetime that uniform or Gaussian noise reaches with 4 neighbours, in steps that double the neighbours.
_CHANCE_CLUMPS, _CHANCE_FRINGE = 0.58, 0.38
_MANY_DIMENSIONS = 0.1  # as a doubling step: about seven or more
_SURE = 1.7  # times chance: the bar for all but the steadiest trial, as some of so many are lucky


class Scored(NamedTuple):
    trial: Trial
    stability: float
    lifetime: float  # the same, without the preference for fine clusters and high thresholds


class Ranking(NamedTuple):
    trials: list[Scored]  # the best first
    has_structure: bool  # if not, the best is the one that takes the rows as a single cluster


def usual_thresholds(sample: Sample) -> list[float]:
    """The weights of a few neighbours up to dozens, as far as the sample can fill several such clusters."""
    counts = [count for count in (4, 10, 25, 60) if count <= sample.cloud.count / 8]
    return [count * sample.unit for count in counts or [2 if sample.rows < 6 else 3]]


def rank(sample: Sample, thresholds: Iterable[float], refinements: int) -> Ranking:
    """Sweep the radius at each threshold, given in rising order."""
    sweeps = [_score(sample, sweep(sample, threshold, refinements)) for threshold in thresholds]
    ranked = sorted(
        (entry for entries in sweeps for entry in entries),
        key=lambda entry: (-entry.stability, entry.trial.noise),
    )
    doubling = cache(partial(_doubling, sample))
    above_chance = (
        entry
        for entry in ranked
        if _against_chance(sample, entry, doubling(entry.trial.threshold))
        > (1 if entry is ranked[0] else _SURE)
    )
    scattered = max(ranked, key=lambda entry: _beside_largest(entry.trial))
    found = next(above_chance, None)
    if found is None and _are_topics(sample, scattered.trial, doubling(scattered.trial.threshold)):
        found = scattered
    best = found or max(sweeps[-1], key=lambda entry: min(entry.trial.largest, 0.97))
    return Ranking([best, *(entry for entry in ranked if entry is not best)], found is not None)


def _score(sample: Sample, trials: list[Trial]) -> list[Scored]:
    """For each trial: over how long a range of log(radius) the average row stays in much the same cluster.

    A cluster counts by the share of the rows that it leaves out, so one that holds them all is worth nothing.
    Once nearly every row is core, what is left to measure is empty space. That fades out, or a few distant
    groups would hide the clusters within them.
    """
    shares = np.array([trial.shares for trial in trials])
    logs = np.log([trial.radius for trial in trials])
    clustered, core = np.array([(max(1 - trial.noise, 0.0), trial.core) for trial in trials]).T
    widths = clustered * (np.gradient(logs) if len(logs) > 1 else 0.0)
    fading = np.exp(-2 * np.maximum(logs - np.interp(_MOSTLY_CORE, core + 1e-9 * logs, logs), 0))
    telling = np.sqrt(np.maximum(1 - shares, 0))
    agreement = np.sqrt(clustered)[:, None] * [
        (likeness(row, shares) ** 2 * worth * telling).mean(axis=1)
        for row, worth in zip(shares, telling, strict=True)
    ]
    trust = (trials[0].threshold / sample.unit) ** 0.2  # more neighbours measure density with less error
    stability, lifetime = trust * (agreement * widths * fading).sum(axis=1), (agreement * widths).sum(axis=1)
    return list(map(Scored, trials, stability.tolist(), lifetime.tolist()))


def _beside_largest(trial: Trial) -> float:
    return 1 - trial.noise - trial.largest


def _are_topics(sample: Sample, trial: Trial, doubling: float) -> bool:
    """In many dimensions no cluster lasts long, but chance makes one hub and little else. Embeddings make more."""
    by_chance = 2 * doubling + 2 / math.sqrt(sample.cloud.count)
    return doubling < _MANY_DIMENSIONS and _beside_largest(trial) > by_chance


def _doubling(sample: Sample, threshold: float) -> float:
    """The step in log(radius) that doubles a row's neighbours: log(2) on a line, half of that on a plane."""
    count, cloud = max(2, round(threshold / sample.unit)), sample.cloud
    return min(math.log(cloud.spacing(2 * count, 0.5) / cloud.spacing(count, 0.5)), 1.0)


def _against_chance(sample: Sample, entry: Scored, doubling: float) -> float:
    """A trial's lifetime, in units of what clumps in random rows reach. They join sooner in more dimensions."""
    trial = entry.trial
    if sample.is_piles:
        return math.inf if entry.lifetime else 0.0
    is_clumps = trial.largest < min(0.5, 0.8 * (1 - trial.noise))
    chance = _CHANCE_CLUMPS * min(doubling / math.log(2), 1) ** 0.5 if is_clumps else _CHANCE_FRINGE
    rarity = (trial.threshold / sample.unit / 4) ** -0.3 if trial.clusters > 1 else 1.0
    return entry.lifetime / max(chance * rarity * doubling, 1e-300)
