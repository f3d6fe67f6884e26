"""What a stream's user is told of its times: rows dated far ahead, by their lines, and rows out of order."""

from collections import deque
from collections.abc import Callable
from dataclasses import dataclass, field

import numpy as np

from densetide.jobs.feeding import Numbered
from densetide.stream.alerts import far_time, pending_jump
from densetide.stream.engine import StreamEngine
from densetide.stream.jumps import MOST_WITNESSES, Passed

_MANY_LATE = 0.25  # of a run's rows
_FEW_LATE = 5  # so few show nothing about the order
_HELD = 2 * MOST_WITNESSES  # the most rows that the engine holds


@dataclass
class Timekeeper:
    engine: StreamEngine
    report: Callable[[list[str]], None]
    _blocks: deque[Numbered] = field(default_factory=deque)  # those whose rows may yet be named
    #: The numbers of the last rows that the engine got, but for those that it set aside.
    _recent: np.ndarray = field(default_factory=lambda: np.empty(0, np.int64))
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
        aside = np.array([place for place, _ in passed.set_aside], np.int64)
        gone = aside[aside >= -len(self._recent)] + len(self._recent)
        self._recent = np.delete(np.append(self._recent, numbers), gone)[-_HELD:]
        while self._blocks and len(self._recent) and self._blocks[0].numbers[-1] < self._recent[0]:
            self._blocks.popleft()
        return aside[aside >= 0]

    def advice(self) -> list[str]:
        lines = []
        if pending := pending_jump(self.engine.held, self.engine.memory):
            first = self._recent_number(-len(self.engine.held.waiting.times))
            lines.append(f"{self._name(first)}: {pending}")
        if self._late > max(_MANY_LATE * self._rows, _FEW_LATE):
            lines.append(
                f"the times are out of order: {self._late / self._rows:.0%} of the rows came so late that they "
                "count for little or nothing. Sort the rows oldest first, and start a new state"
            )
        return lines

    def _recent_number(self, place: int) -> int | None:
        return int(self._recent[place]) if -place <= len(self._recent) else None

    def _name(self, number: int | None) -> str:
        for block in self._blocks if number is not None else ():
            if len(found := np.flatnonzero(block.numbers == number)):
                return block.rows.where(int(found[0]))
        return "a row of an earlier run"
