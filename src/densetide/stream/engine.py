"""The stream engine's front: learn rows, recluster when asked, label and score."""

import threading
from collections.abc import Callable
from dataclasses import replace
from itertools import pairwise
from typing import Any, NamedTuple

import numpy as np

from densetide.core.clock import Clock, check_clock, read_times, refuse_placeholders
from densetide.core.events import Events
from densetide.core.table import Table
from densetide.core.weights import read_weights
from densetide.dbscan.clustering import NOISE
from densetide.runtime.interrupts import uninterrupted
from densetide.stream import tables, warmup
from densetide.stream.alerts import warn_once
from densetide.stream.jumps import NOTHING_HELD, Passed, screen_times
from densetide.stream.leaders import fading, from_summary, to_summary
from densetide.stream.memory import Memory
from densetide.stream.offline import NO_CLUSTER_SCORE, Outcome, Roster, generate_clusters
from densetide.stream.online import NONE_GIVEN, Arrivals
from densetide.stream.settings import AUTO, Choice, Settings

_BRIEF = 2048  # rows: Ctrl-C waits for a call this small, while a larger one keeps a copy to go back to


class Step(NamedTuple):
    """One offline phase within a call."""

    stop: int  # how many of the call's rows came before it
    rows: int  # and how many the model had learned
    events: Events
    roster: Roster


class Labelled(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    steps: list[Step]
    passed: Passed  # what became of rows whose time jumps


class StreamEngine:
    """LeaDen-Stream. Coordinates come as a C-ordered float64 array."""

    def __init__(self, settings: Settings, threads: int = 1, columns: list[str] | None = None) -> None:
        self.settings, self.threads, self.columns = settings, threads, columns
        self.space = settings.space  # may be given a scale before the first row
        self.memory: Memory | None = None
        self.held = NOTHING_HELD
        self._first_cluster = 0  # the id for a new memory to begin with
        self.lock = threading.RLock()

    @property
    def width(self) -> int:
        """The number of columns, or 0 before the first row."""
        return self.memory.columns if self.memory else 0

    @property
    def rows(self) -> int:
        """How many have been learned."""
        return self.memory.rows if self.memory else 0

    def learn(self, coordinates: np.ndarray, weights: Any = None, times: Any = None) -> Passed:
        """The online phase alone."""
        with self.lock:
            rows, clock = self.check(coordinates, weights, times)
            passed = screen_times(rows, self.held, self.memory, self.settings)
            self._all_or_nothing(len(coordinates) <= _BRIEF, passed, self._learn, passed.rows, clock)
            return passed

    def learn_and_label(
        self, coordinates: np.ndarray, weights: Any = None, times: Any = None, scored: bool = False
    ) -> Labelled:
        """Learn in steps, labelling each step's rows before they have faded. A row that is not learned is noise."""
        with self.lock:
            rows, clock = self.check(coordinates, weights, times)
            passed = screen_times(rows, self.held, self.memory, self.settings)
            count, cuts = len(passed.rows.values), self._cut_into_steps(passed.rows)
            result = Labelled(np.empty(count, np.int64), np.empty(count if scored else 0), [], passed)
            brief = count <= _BRIEF and len(cuts) <= 8
            self._all_or_nothing(brief, passed, self._learn_in_steps, passed.rows, clock, cuts, result)
            return (
                result if passed.places is None else _in_the_callers_order(result, len(coordinates), scored)
            )

    def _learn_in_steps(self, rows: Arrivals, clock: Clock, cuts: list[int], result: Labelled) -> None:
        for start, stop in pairwise(cuts):
            self._learn(rows.between(start, stop), clock)
            memory, outcome = self._recluster()
            points = memory.choice.space.project(rows.values[start:stop], self.threads)
            if len(result.scores):
                result.labels[start:stop], result.scores[start:stop] = outcome.centres.score(
                    points, self.threads
                )
            else:
                result.labels[start:stop] = outcome.centres.predict(points, self.threads)
            result.steps.append(Step(stop, memory.rows, memory.events, memory.roster))
        if self.memory:
            self.memory.events = Events(event for step in result.steps for event in step.events)

    def check(
        self, coordinates: np.ndarray, weights: Any = None, times: Any = None
    ) -> tuple[Arrivals, Clock]:
        times, clock = read_times(times, len(coordinates))
        weights = read_weights(weights, len(coordinates))
        if len(coordinates):
            self._check_rows(coordinates)
            check_clock(clock, self.memory.clock if self.memory else None, *self.settings.memory)
            refuse_placeholders(times, clock)
        return Arrivals(
            coordinates, NONE_GIVEN if weights is None else weights, NONE_GIVEN if times is None else times
        ), clock

    def _check_rows(self, coordinates: np.ndarray) -> None:
        width = self.width or len(self.settings.covariance or ())
        if width not in (0, coordinates.shape[1]):
            raise ValueError(f"these rows have {coordinates.shape[1]} columns, but the model has {width}")
        self.space.check(coordinates, self.columns)

    def _cut_into_steps(self, rows: Arrivals) -> list[int]:
        """Steps of at most one half-life, or half a window."""
        count, length = len(rows.values), self.settings.span / (1 if self.settings.window is None else 2)
        if not len(rows.times):
            return [*range(0, count, max(1, int(min(length, count)))), count]
        clock, cuts = np.maximum.accumulate(rows.times), [0]
        while cuts[-1] < count:
            cuts.append(int(clock.searchsorted(clock[cuts[-1]] + length, "right")))
        return cuts

    def _all_or_nothing(
        self, brief: bool, passed: Passed, work: Callable[..., None], *arguments: Any
    ) -> None:
        before, held = self.memory, self.held
        if brief and before is not None and not passed.starts_over:
            with uninterrupted():
                work(*arguments)
                self.held = passed.held
        else:
            try:
                kept = None if passed.starts_over else before
                self.memory = kept and replace(kept, leaders=from_summary(to_summary(kept.leaders)))
                self._first_cluster = before.roster.next_id if before else 0
                work(*arguments)
                self.held = passed.held
            except BaseException:
                self.memory, self.held = before, held
                raise
        if self.memory:
            warn_once(self.memory, self.settings)

    def _learn(self, rows: Arrivals, clock: Clock) -> None:
        if not len(rows.values):
            return
        if (memory := self.memory) is None:
            memory = warmup.begin(self.settings, self.space, rows, clock)
            memory.roster = Roster(next_id=self._first_cluster)
        if memory.first_rows is not None:
            rows = warmup.keep(memory, rows)
            if memory.rows == warmup.LAST_MILESTONE:
                memory = warmup.catch_up(memory, self.settings, self.space, self.threads)
        self.memory = memory
        if len(rows.values):
            memory.take_in(rows, self.threads)

    def parameters(self) -> tuple[float | str, float]:
        """The eps and min_weight in force."""
        memory, eps = self.recluster()[0], self.settings.eps
        return memory.choice.space.eps(memory.choice.radius) if eps == AUTO else eps, memory.min_weight

    def recluster(self) -> tuple[Memory, Outcome]:
        """The offline phase, run only if rows were learned since the last one."""
        with self.lock:
            if self.memory and self.memory.outcome:
                return self.memory, self.memory.outcome
            memory, outcome = self._recluster()
            warn_once(memory, self.settings)
            return memory, outcome

    def _recluster(self) -> tuple[Memory, Outcome]:
        memory = self.memory
        if memory is None:  # no rows yet: an empty summary gives empty tables
            memory = Memory.empty(
                self.settings, Choice(self.space, 1.0, 1.0), "rows", len(self.columns or "x")
            )
        elif memory.waiting:
            self.memory = memory = warmup.catch_up(memory, self.settings, self.space, self.threads)
        request = self.settings.request(
            memory.choice, memory.min_weight, fading(memory.leaders, memory.rules)
        )
        outcome = generate_clusters(memory.leaders, request, memory.roster, self.threads)
        with uninterrupted():
            memory.leaders.minis["cluster"][outcome.minis] = np.where(outcome.is_dense, outcome.labels, NOISE)
            memory.events = memory.events if memory.clustered_at == memory.rows else outcome.events
            memory.outcome, memory.roster, memory.clustered_at = outcome, outcome.roster, memory.rows
        return memory, outcome

    @property
    def events(self) -> Events:
        return self.recluster()[0].events

    def predict(self, coordinates: np.ndarray) -> np.ndarray:
        points, outcome = self._ask(coordinates)
        return outcome.centres.predict(points, self.threads) if outcome else np.full(len(points), NOISE)

    def score(self, coordinates: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        """Labels and scores."""
        points, outcome = self._ask(coordinates)
        return (
            outcome.centres.score(points, self.threads)
            if outcome
            else (np.full(len(points), NOISE), np.full(len(points), NO_CLUSTER_SCORE))
        )

    def _ask(self, coordinates: np.ndarray) -> tuple[np.ndarray, Outcome | None]:
        if len(coordinates):
            self._check_rows(coordinates)
        if not (len(coordinates) and self.memory):
            return coordinates, None
        memory, outcome = self.recluster()
        return memory.choice.space.project(coordinates, self.threads), outcome

    def cluster_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """The id and the weight of each cluster."""
        return self.recluster()[0].roster[:2]

    def clusters(self) -> Table:
        with self.lock:
            memory, outcome = self.recluster()
            return tables.clusters(memory.leaders, outcome, memory.choice.space, self.columns)

    def leaders(self) -> Table:
        with self.lock:
            memory, outcome = self.recluster()
            return tables.leaders(memory.leaders, outcome, memory.choice.space, self.columns)

    def centres(self) -> Table:
        memory, outcome = self.recluster()
        return tables.centres(outcome, memory.choice.space, self.columns)


def _in_the_callers_order(result: Labelled, count: int, scored: bool) -> Labelled:
    """The rows that were learned may lack some of the call's, and have some that waited."""
    places = result.passed.places
    assert places is not None
    own = places >= 0
    labels, scores = np.full(count, NOISE), np.full(count if scored else 0, NO_CLUSTER_SCORE)
    labels[places[own]] = result.labels[own]
    if scored:
        scores[places[own]] = result.scores[own]
    steps = [step._replace(stop=max(int(places[step.stop - 1]), 0) + 1) for step in result.steps]
    return Labelled(labels, scores, steps, result.passed)
