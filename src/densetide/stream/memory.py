"""All that a stream engine has learned."""

from dataclasses import dataclass, field
from typing import Self

from densetide.core.clock import Clock
from densetide.core.events import Events
from densetide.stream import online
from densetide.stream.leaders import Leaders, Rules, fading, living
from densetide.stream.offline import Outcome, Roster
from densetide.stream.online import Arrivals
from densetide.stream.settings import Choice, Settings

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
    def min_weight(self) -> float:
        """The threshold in force."""
        if not self.choice.share:
            return self.choice.min_weight
        held = self.leaders.weights[living(self.leaders)[1], 0].sum() * fading(self.leaders, self.rules)
        return max(self.choice.min_weight, self.choice.share * float(held))

    def take_in(self, rows: Arrivals, threads: int) -> None:
        if (points := self.choice.space.project(rows.values, threads)) is not rows.values:
            rows = rows._replace(values=points)
        self.leaders, overflowed = online.learn(self.leaders, self.rules, rows)
        self.overflowed, self.outcome = self.overflowed or overflowed, None
