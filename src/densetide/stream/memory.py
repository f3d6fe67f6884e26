"""All that a stream engine has learned."""

import math
from dataclasses import dataclass, field
from typing import Self

from densetide.core.clock import Clock
from densetide.core.events import Events
from densetide.stream import online
from densetide.stream.leaders import Leaders, Rules, fading, living
from densetide.stream.offline import Outcome, Roster
from densetide.stream.online import Arrivals
from densetide.stream.settings import Choice, Settings
from densetide.stream.stretching import first_beyond_scale, stretch

_NO_CLUSTERS = Roster()


@dataclass
class Memory:
    choice: Choice
    rules: Rules
    leaders: Leaders
    clock: Clock
    columns: int
    first_rows: tuple[Arrivals, ...] | None  # until the choice is final
    waiting: int = 0  # how many of the first rows the leaders have yet to take in
    newest_waiting: float = -math.inf  # the latest time among them
    roster: Roster = _NO_CLUSTERS
    events: Events = field(default_factory=Events)
    clustered_at: int = 0  # how many rows had been learned at the last offline phase
    overflowed: bool = False
    warned: tuple[str, ...] = ()  # the kinds of warning that were given
    outcome: Outcome | None = None  # None when learning has made it stale

    @classmethod
    def empty(cls, settings: Settings, choice: Choice, clock: Clock, columns: int) -> Self:
        return cls(choice, settings.rules(choice), settings.empty_leaders(columns), clock, columns, None)

    @property
    def rows(self) -> int:
        return int(self.leaders.head["rows"][0]) + self.waiting

    @property
    def now(self) -> float:
        """The newest time learned."""
        head = self.leaders.head
        return max(float(head["now"][0]) if head["rows"][0] else -math.inf, self.newest_waiting)

    @property
    def min_weight(self) -> float:
        """The threshold in force."""
        if not self.choice.share:
            return self.choice.min_weight
        held = self.leaders.weights[living(self.leaders)[1], 0].sum() * fading(self.leaders, self.rules)
        return max(self.choice.min_weight, self.choice.share * float(held))

    def take_in(self, rows: Arrivals, threads: int) -> None:
        while (row := first_beyond_scale(self.choice.space, rows.values)) is not None:
            self._learn(rows.between(0, row), threads)
            space, self.leaders = stretch(self.choice.space, self.leaders, rows.values[row])
            self.choice, rows = self.choice._replace(space=space), rows.between(row, None)
        self._learn(rows, threads)

    def _learn(self, rows: Arrivals, threads: int) -> None:
        if (points := self.choice.space.project(rows.values, threads)) is not rows.values:
            rows = rows._replace(values=points)
        self.leaders, overflowed = online.learn(self.leaders, self.rules, rows)
        self.overflowed, self.outcome = self.overflowed or overflowed, None
