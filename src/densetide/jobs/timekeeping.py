"""What a stream's user is told of its times: rows dated far ahead, by their lines, and rows out of order."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from densetide.jobs.feeding import Numbered
from densetide.stream.alerts import far_time
from densetide.stream.engine import StreamEngine
from densetide.stream.jumps import MOST_WITNESSES, Passed

_MANY_LATE = 0.25  # of a run's rows


@dataclass
class Timekeeper:
    engine: StreamEngine
    report: Callable[[list[str]], None]
    _blocks: deque[Numbered] = field(default_factory=deque)  # those whose rows may yet be named
    _recent: list[int] = field(default_factory=list)  # the numbers of the last rows that the engine got
    _rows: int = 0
    _late: int = 0

    def remember(self, read: Numbered) -> None:
        """``read`` still knows its lines."""
        if read.rows.times is not None and len(read.numbers):
            self._blocks.append(read)

    def count_late(self, passed: Passed, now: float) -> None:
        """``now`` is the engine's time before these rows."""
        times = passed.rows.times
        newest = np.maximum(np.maximum.accumulate(times), now)
        self._late += int(np.count_nonzero(times < newest - self.engine.settings.span))
        self._rows += len(times)

    def report_set_aside(self, passed: Passed, numbers: np.ndarray, first_new: int) -> np.ndarray:
        """Returns the places of those of this call's rows that were set aside."""
        for place, time in passed.set_aside:
            number = int(numbers[place]) if place >= 0 else self._recent_number(place)
            if number is None or number >= first_new:
                self.report([f"{self._name(number)}: {far_time(time, self.engine.memory)}"])
        self._recent = [*self._recent, *numbers[-MOST_WITNESSES:].tolist()][-MOST_WITNESSES:]
        while self._blocks and self._recent and self._blocks[0].numbers[-1] < self._recent[0]:
            self._blocks.popleft()
        return np.array([place for place, _ in passed.set_aside if place >= 0], np.int64)

    def advice(self) -> list[str]:
        lines = []
        if (
            len(waiting := self.engine.waiting.times)
            and self.engine.memory
            and waiting[0] > self.engine.memory.now
        ):
            where, problem = (
                self._name(self._recent_number(-len(waiting))),
                far_time(waiting[0], self.engine.memory),
            )
            lines.append(f"{where}: {problem}, so it is set aside until more rows confirm the jump")
        if self._late > _MANY_LATE * self._rows:
            lines.append(
                f"the times are out of order: {self._late / self._rows:.0%} of the rows came so late that they "
                "count for little or nothing. Sort the rows oldest first, and start a new state"
            )
        return lines

    def _recent_number(self, place: int) -> int | None:
        return self._recent[place] if -place <= len(self._recent) else None

    def _name(self, number: int | None) -> str:
        for block in self._blocks if number is not None else ():
            if len(found := np.flatnonzero(block.numbers == number)):
                return block.rows.where(int(found[0]))
        return "a row of an earlier run"
