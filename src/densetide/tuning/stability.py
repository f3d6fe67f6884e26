"""Score trials by how long their clusters last as the radius grows."""

from collections.abc import Iterable
from typing import NamedTuple

import numpy as np

from densetide.tuning.sample import Sample
from densetide.tuning.sweep import Trial, likeness, sweep


class Scored(NamedTuple):
    trial: Trial
    score: float


def neighbour_counts(sample: Sample) -> list[int]:
    """The thresholds worth trying, in points."""
    count = sample.cloud.count
    return [k for k in (4, 10, 25, 60) if k <= count / 12] or [min(max(sample.rows // 2, 2), 3)]


def score_sweep(trials: list[Trial]) -> np.ndarray:
    shares = np.array([trial.shares for trial in trials])
    logs = np.log([trial.radius for trial in trials])
    widths = np.gradient(logs) if len(logs) > 1 else np.ones(1)
    full = next((at for at, trial in enumerate(trials) if trial.core >= 0.9), -1)
    widths *= np.exp(-2 * np.maximum(logs - logs[full], 0))
    worth = widths * (shares > 0).mean(axis=1)
    return np.array(
        [((likeness(row, shares) ** 2 * (1 - shares)).mean(axis=1) * worth).sum() for row in shares]
    )


def rank(sample: Sample, thresholds: Iterable[float], refinements: int) -> list[Scored]:
    """Every trial at these thresholds, the best first."""
    scored: list[Scored] = []
    for threshold in thresholds:
        trials = sweep(sample, threshold, refinements)
        scored += map(Scored, trials, score_sweep(trials).tolist())
    return sorted(scored, key=lambda entry: (-entry.score, entry.trial.noise))
