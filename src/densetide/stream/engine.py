"""The stream engine's front: learn rows, recluster when asked, label and score."""

import threading
import warnings
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from densetide.core.clock import Clock, check_clock, read_times
from densetide.core.events import Events
from densetide.core.metrics import Space
from densetide.core.state import Notes
from densetide.core.table import Table
from densetide.core.weights import read_weights
from densetide.dbscan.borders import Reach, nearest_cores
from densetide.dbscan.clustering import NOISE
from densetide.index.packing import mark_rows, pack
from densetide.runtime.interrupts import uninterrupted
from densetide.stream import online, tables, warmup
from densetide.stream.leaders import Leaders, Rules, empty_summary, fading, from_summary, living, to_summary
from densetide.stream.offline import Outcome, Request, Roster, generate_clusters
from densetide.stream.online import Arrivals
from densetide.stream.settings import AUTO, Choice, Settings

_BRIEF = 2048  # rows: Ctrl-C waits for a call this small, while a larger one keeps a copy to go back to


@dataclass
class Memory:
    """All that the engine has learned."""

    choice: Choice
    rules: Rules
    leaders: Leaders
    clock: Clock
    columns: int
    first_rows: Arrivals | None  # until the choice is final
    roster: Roster = field(default_factory=Roster)
    events: Events = field(default_factory=Events)
    clustered_at: int = 0  # how many rows had been learned at the last offline phase
    overflowed: bool = False
    outcome: Outcome | None = None  # None when learning has made it stale

    @property
    def rows(self) -> int:
        return int(self.leaders.head["rows"][0])


class Labelled(NamedTuple):
    labels: np.ndarray
    scores: np.ndarray
    steps: list[tuple[int, Events]]  # for each offline phase: the rows of the call before it, and its events


class StreamEngine:
    """LeaDen-Stream. Coordinates come as a C-ordered float64 array."""

    def __init__(self, settings: Settings, threads: int = 1, columns: list[str] | None = None) -> None:
        self.settings, self.threads, self.columns = settings, threads, columns
        self.space = Space(settings.metric)  # may be given a scale before the first row
        self.memory: Memory | None = None
        self.notes = Notes()
        self.lock = threading.RLock()

    @property
    def width(self) -> int:
        """The number of columns, or 0 before the first row."""
        return self.memory.columns if self.memory else 0

    def learn(self, coordinates: np.ndarray, weights: Any = None, times: Any = None) -> None:
        """The online phase alone."""
        with self.lock:
            rows, clock = self.check(coordinates, weights, times)
            with self._all_or_nothing(len(coordinates) <= _BRIEF):
                self._learn(rows, clock)

    def learn_and_label(
        self, coordinates: np.ndarray, weights: Any = None, times: Any = None, scored: bool = False
    ) -> Labelled:
        """Learn in steps, labelling each step's rows before they have faded."""
        with self.lock:
            rows, clock = self.check(coordinates, weights, times)
            count, cuts = len(coordinates), self._cut_into_steps(rows)
            result = Labelled(np.empty(count, np.int64), np.empty(count if scored else 0), [])
            with self._all_or_nothing(count <= _BRIEF and len(cuts) <= 8):
                for start, stop in zip(cuts, cuts[1:], strict=False):
                    self._learn(rows.between(start, stop), clock)
                    if scored:
                        result.labels[start:stop], result.scores[start:stop] = self.score(
                            coordinates[start:stop]
                        )
                    else:
                        result.labels[start:stop] = self.predict(coordinates[start:stop])
                    result.steps.append((stop, self.events))
                if self.memory:
                    self.memory.events = Events(event for _, events in result.steps for event in events)
            return result

    def check(
        self, coordinates: np.ndarray, weights: Any = None, times: Any = None
    ) -> tuple[Arrivals, Clock]:
        times, clock = read_times(times, len(coordinates))
        weights, rows = read_weights(weights, len(coordinates)), Arrivals(coordinates)
        if len(coordinates):
            self._check_rows(coordinates)
            check_clock(clock, self.memory.clock if self.memory else None, *self.settings.memory)
        return Arrivals(
            coordinates, rows.weights if weights is None else weights, rows.times if times is None else times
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

    @contextmanager
    def _all_or_nothing(self, brief: bool) -> Iterator[None]:
        before = self.memory
        overflowed = before is not None and before.overflowed
        if brief and before is not None and before.first_rows is None:
            with uninterrupted():
                yield
        else:
            try:
                self.memory = before and replace(before, leaders=from_summary(to_summary(before.leaders)))
                yield
            except BaseException:
                self.memory = before
                raise
        if self.memory and self.memory.overflowed and not overflowed:
            limit = f"max_leaders ({self.settings.max_leaders:,})"
            warnings.warn(
                f"the summary reached {limit}, so its lightest leaders are dropped; raise that, or eps",
                stacklevel=5,
            )

    def _learn(self, rows: Arrivals, clock: Clock) -> None:
        if len(rows.values) and (self.memory is None or self.memory.first_rows is not None):
            rows = self._warm_up(rows, clock)
        if self.memory and len(rows.values):
            self._take_in(self.memory, rows)

    def _take_in(self, memory: Memory, rows: Arrivals) -> None:
        points = memory.choice.space.project(rows.values, self.threads)
        memory.leaders, overflowed = online.learn(memory.leaders, memory.rules, Arrivals(points, *rows[1:]))
        memory.overflowed, memory.outcome = memory.overflowed or overflowed, None

    def _warm_up(self, rows: Arrivals, clock: Clock) -> Arrivals:
        """Choose again if these rows reach a milestone. Returns the rows that are still to be learned."""
        old, is_open = self.memory, warmup.is_open(self.settings, self.space)
        first = old.first_rows if old and old.first_rows else rows.between(0, 0)
        seen = len(first.values)
        first = _joined(first, rows.between(0, warmup.LAST_MILESTONE - seen if is_open else 0))
        reached = warmup.milestone(len(first.values))
        kept = first if is_open and reached < warmup.LAST_MILESTONE else None
        if old and reached == warmup.milestone(seen):
            old.first_rows = kept
            return rows
        choice = warmup.choose(self.settings, self.space, first.between(0, reached))
        width = choice.space.project(rows.values[:1]).shape[1]
        summary = empty_summary(
            width, self.settings.window is not None, self.settings.metric == "mahalanobis"
        )
        memory = Memory(
            choice, self.settings.rules(choice), from_summary(summary), clock, rows.values.shape[1], kept
        )
        self._take_in(memory, first)
        if old:
            _inherit_clusters(old, memory)
        self.memory = memory
        return rows.between(len(first.values) - seen, None)

    def min_weight(self, memory: Memory) -> float:
        if not memory.choice.share:
            return memory.choice.min_weight
        held = memory.leaders.weights[living(memory.leaders)[1], 0].sum() * fading(
            memory.leaders, memory.rules
        )
        return max(memory.choice.min_weight, memory.choice.share * float(held))

    def parameters(self) -> tuple[float | str, float]:
        """The eps and min_weight in force."""
        memory, eps = self.recluster()[0], self.settings.eps
        return memory.choice.space.eps(memory.choice.radius) if eps == AUTO else eps, self.min_weight(memory)

    def recluster(self) -> tuple[Memory, Outcome]:
        """The offline phase, run only if rows were learned since the last one."""
        with self.lock:
            memory = self.memory
            if memory is None:  # no rows yet: an empty summary gives empty tables
                choice = Choice(self.space, 1.0, 1.0)
                leaders = from_summary(
                    empty_summary(
                        3 if self.space.metric == "haversine" else len(self.columns or "x"), False, False
                    )
                )
                memory = Memory(choice, self.settings.rules(choice), leaders, "rows", 0, None)
            if memory.outcome is None:
                choice, fade = memory.choice, fading(memory.leaders, memory.rules)
                request = Request(
                    self.settings.density, choice.radius, choice.space.norm, self.min_weight(memory), fade
                )
                outcome = generate_clusters(memory.leaders, request, memory.roster, self.threads)
                with uninterrupted():
                    memory.leaders.minis["cluster"][outcome.minis] = np.where(
                        outcome.is_dense, outcome.labels, NOISE
                    )
                    memory.events = memory.events if memory.clustered_at == memory.rows else outcome.events
                    memory.outcome, memory.roster, memory.clustered_at = outcome, outcome.roster, memory.rows
            return memory, memory.outcome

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
            else (np.full(len(points), NOISE), np.zeros(len(points)))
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


def _joined(first: Arrivals, second: Arrivals) -> Arrivals:
    weights = [rows.weights if len(rows.weights) else np.ones(len(rows.values)) for rows in (first, second)]
    return Arrivals(
        *map(np.concatenate, ([first.values, second.values], weights, [first.times, second.times]))
    )


def _inherit_clusters(old: Memory, new: Memory) -> None:
    """Each relearned mini remembers the cluster that lay there before, so that ids last through the warm-up."""
    new.roster, new.events = old.roster, old.events
    before, after = to_summary(old.leaders), living(new.leaders)[1]
    if len(old.roster.ids) and len(after):
        tree, space = pack(np.ascontiguousarray(before.means[:, 0])), old.choice.space
        mark_rows(tree, before.minis["cluster"] != NOISE)
        points = space.project(new.choice.space.unproject(new.leaders.means[after, 0]))
        nearest = nearest_cores(tree, Reach(old.rules.micro, 0.0), points, 1)
        new.leaders.minis["cluster"][after] = np.append(before.minis["cluster"], NOISE)[nearest]
