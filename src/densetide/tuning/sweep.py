"""Cluster a sample at one threshold and a ladder of radii, from nearly all noise to one cluster."""

import math
from typing import NamedTuple

import numpy as np

from densetide.tuning.cloud import SPHERICAL, plain_radius
from densetide.tuning.sample import Sample

_WITNESSES = 512
_COARSE_TRIALS = 14
_ALL_ONE = 0.98


class Trial(NamedTuple):
    """One clustering. Shares are of the sample's weight."""

    radius: float
    threshold: float
    clusters: int
    noise: float
    largest: float
    core: float
    shares: np.ndarray  # for each witness, the share of its cluster; 0 for noise


def pick_witnesses(sample: Sample) -> np.ndarray:
    """Points, drawn by weight, whose clusters are followed from one radius to the next."""
    ends = np.cumsum(sample.weights)
    return ends.searchsorted((np.arange(_WITNESSES) + 0.5) / _WITNESSES * ends[-1])


def run_trial(sample: Sample, witnesses: np.ndarray, radius: float, threshold: float) -> Trial:
    radius, total = plain_radius(sample.cloud.space, radius), sample.weight
    found = sample.cloud.cluster(radius, threshold)
    shares = np.bincount(found.labels + 1, sample.weights) / total
    noise, shares[0] = float(shares[0]), 0.0
    core = float((sample.weights * found.is_core).sum()) / total
    witnessed = shares[found.labels[witnesses] + 1]
    return Trial(radius, threshold, found.n_clusters, noise, float(shares.max()), core, witnessed)


def likeness(first: np.ndarray, second: np.ndarray) -> np.ndarray:
    """Clusters only grow with the radius, so the ratio of two sizes is their Jaccard index."""
    return np.minimum(first, second) / np.maximum(np.maximum(first, second), 1e-300)


def sweep(sample: Sample, threshold: float, refinements: int) -> list[Trial]:
    """Trials by rising radius: long strides first, then more wherever the clustering changed most."""
    cloud, witnesses = sample.cloud, pick_witnesses(sample)
    if cloud.count == 1:  # there is no distance to go by
        return [run_trial(sample, witnesses, 1e-3 if cloud.space.metric in SPHERICAL else 1.0, threshold)]
    if sample.is_piles:
        radius = cloud.spacing(2, 0.0) / 4
    else:
        radius = cloud.spacing(max(2, round(threshold / sample.unit)), 0.15)
    trials = [run_trial(sample, witnesses, radius, threshold)]
    while len(trials) < _COARSE_TRIALS and trials[-1].largest < _ALL_ONE:
        radius *= 1.3 + 0.1 * len(trials)
        trials.append(run_trial(sample, witnesses, radius, threshold))
    doubts = list(map(_doubt, trials, trials[1:]))
    for _ in range(refinements):
        if not any(doubts):
            break
        at = int(np.argmax(doubts))
        below, above = trials[at : at + 2]
        trial = run_trial(sample, witnesses, math.sqrt(below.radius * above.radius), threshold)
        trials.insert(at + 1, trial)
        doubts[at : at + 1] = _doubt(below, trial), _doubt(trial, above)
    return trials


def _doubt(below: Trial, above: Trial) -> float:
    """How much may hide between two trials. Radii of three digits cannot be much closer than 2%."""
    change = (above.shares > 0) * (1 - likeness(below.shares, above.shares))
    width = math.log(above.radius / below.radius)
    return float(change.mean()) * width if width > 0.02 else 0.0
