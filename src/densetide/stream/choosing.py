"""Choose, from the first rows, whatever the settings leave open."""

import numpy as np

from densetide.core.metrics import Space
from densetide.stream.leaders import living
from densetide.stream.memory import Memory
from densetide.stream.offline import Roster, generate_clusters
from densetide.stream.online import Arrivals
from densetide.stream.settings import AUTO, Choice, Settings
from densetide.tuning.cloud import plain_radius
from densetide.tuning.sample import Sample, affordable_rows, draw
from densetide.tuning.stability import Ranking, rank, usual_thresholds
from densetide.tuning.sweep import Trial, pick_witnesses, run_trial

_SHRINKAGE = 0.01
_REFINEMENTS = 7
_FEWEST_ROWS = 24  # to choose from, however soon the model forgets
_LEAST_DENSE = 1.5  # in rows, so that a lone row is never a cluster
_PLAIN_DENSE = 4.0  # in rows, where the first rows show no clusters to go by
_MINIS_IN_REACH = 8  # about so many share the weight of a neighbourhood, on a plane
# Leaders link a little beyond eps, and their weights are lumpier than rows: both call for a margin.
_NARROWER = {"neighborhood": 0.95, "leader": 0.85}
_LIGHTER = 0.8
_NARROWINGS, _SURPLUS = 6, 0.1


def choose(settings: Settings, space: Space, first: Arrivals, threads: int) -> Choice:
    if settings.scale is not None and space.shift is None:
        space = space.scaled_like([first.values], settings.scale).made_elastic()
    if settings.metric == "mahalanobis":
        given = settings.covariance
        space = space.whitened_by(
            shrunk_covariance(space.project(first.values)) if given is None else np.array(given)
        )
    if AUTO not in (settings.eps, settings.min_weight):
        return Choice(space, space.radius(settings.eps), settings.min_weight)
    values, weights = _remembered(settings, first)
    sample = draw(space, values, weights, affordable_rows(values.shape[1]) // 2, threads)
    if settings.min_weight != AUTO:
        reach = _MINIS_IN_REACH if settings.density == "leader" else 1
        threshold = settings.min_weight * reach * sample.rows / len(values)
        trial = rank(sample, [threshold], _REFINEMENTS).trials[0].trial
        return Choice(space, trial.radius, settings.min_weight, 0.0, trial.noise, trial.largest)

    ranking, row = rank(sample, usual_thresholds(sample), _REFINEMENTS), sample.weight / sample.rows
    trial = ranking.trials[0].trial
    if settings.eps == AUTO:
        radius = plain_radius(space, trial.radius * _NARROWER[settings.density])
    else:
        radius = space.radius(settings.eps)
        trial = _best_at(sample, ranking, radius)
        if trial.noise > 0.5:  # this eps is meant for more rows than have come yet
            return Choice(space, radius, _PLAIN_DENSE * row)
    # Half a row less, as the rows that just reached the threshold have faded a little.
    share = _LIGHTER * (trial.threshold - sample.unit / 2) / sample.weight
    choice = Choice(space, radius, _LEAST_DENSE * row, share, trial.noise, trial.largest)
    rows = Arrivals(values, weights, np.zeros(len(values)))
    if settings.density == "leader":
        return _for_leader_rule(settings, choice, rows, trial)
    return _kept_apart(settings, choice, rows, threads) if settings.eps == AUTO else choice


def _remembered(settings: Settings, first: Arrivals) -> tuple[np.ndarray, np.ndarray]:
    """The latest rows that have weight: as many as the model holds when the stream is at its fullest."""
    times = np.maximum.accumulate(first.times) if len(first.times) else np.arange(len(first.values))
    span = settings.span / (np.log(2) if settings.window is None else 1)
    weighed = first.weights > 0
    if not weighed.any():
        return first.values[-1:], np.ones(1)
    times = times[weighed]
    fullest = (np.arange(1, len(times) + 1) - times.searchsorted(times - span, "right")).max()
    latest = slice(-max(int(fullest), _FEWEST_ROWS), None)
    return first.values[weighed][latest], first.weights[weighed][latest]


def _best_at(sample: Sample, ranking: Ranking, radius: float) -> Trial:
    """A trial at the user's radius, with the threshold whose sweep was steadiest there."""

    def stability(threshold: float) -> float:
        swept = [entry for entry in ranking.trials if entry.trial.threshold == threshold]
        radii, scores = np.array(sorted((entry.trial.radius, entry.stability) for entry in swept)).T
        return float(np.interp(radius, radii, scores, left=0, right=0))

    thresholds = usual_thresholds(sample)
    threshold = max(thresholds, key=stability) if ranking.has_structure else thresholds[0]
    return run_trial(sample, pick_witnesses(sample), radius, threshold)


def _learned(settings: Settings, choice: Choice, rows: Arrivals) -> Memory:
    memory = Memory.empty(settings, choice, "rows", rows.values.shape[1])
    memory.take_in(rows, 1)
    return memory


def _kept_apart(settings: Settings, choice: Choice, rows: Arrivals, threads: int) -> Choice:
    """Leaders can bridge a gap that rows do not. Narrow eps until they give no cluster much above the trial's."""
    for _ in range(_NARROWINGS):
        memory = _learned(settings, choice, rows)
        request = settings.request(choice, memory.min_weight, 1.0)
        outcome = generate_clusters(memory.leaders, request, Roster(), threads)
        if outcome.roster.weights.max(initial=0) <= (choice.largest + _SURPLUS) * outcome.weights.sum():
            break
        choice = choice._replace(radius=plain_radius(choice.space, 0.95 * choice.radius))
    return choice


def _for_leader_rule(settings: Settings, choice: Choice, rows: Arrivals, trial: Trial) -> Choice:
    """A mini is dense by its own weight: find the one above which lies as much as was core in the trial."""
    memory = _learned(settings, choice, rows)
    held = np.sort(memory.leaders.weights[living(memory.leaders)[1], 0])
    shares = np.cumsum(held) / held.sum()
    lightest = held[min(shares.searchsorted(1 - trial.core), len(held) - 1)]
    return choice._replace(share=float(0.9 * lightest / held.sum()))


def shrunk_covariance(points: np.ndarray) -> np.ndarray:
    """Correlations shrink toward zero, more so with few rows. A constant column gets variance 1."""
    count, width = points.shape
    centred = points - points.mean(axis=0)
    covariance, trust = centred.T @ centred / count, (1 - _SHRINKAGE) * count / (count + width)
    variances = np.where((np.ptp(points, axis=0) > 0) & (np.diag(covariance) > 0), np.diag(covariance), 1.0)
    return trust * covariance + np.diag(variances - trust * np.diag(covariance))
