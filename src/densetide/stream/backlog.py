"""Rows that come one at a time wait here, so that one kernel call and one offline phase serve many."""

from array import array
from typing import Any

import numpy as np

from densetide.core.clock import read_times
from densetide.runtime.interrupts import uninterrupted
from densetide.stream.alerts import warn_of_jumps
from densetide.stream.engine import StreamEngine
from densetide.stream.offline import Centres

LONGEST = 512  # rows
_LAG = 128  # rows that an answer may overlook, at most


class Backlog:
    """Valid rows that the engine has yet to learn."""

    def __init__(self) -> None:
        self.values, self.weights, self.times = array("d"), array("d"), list[Any]()
        self._lag = -1  # how many rows the last offline phase may be behind; negative if it is not known
        self._asked_at = -1

    def add(self, row: list[float], weight: float, time: Any) -> int:
        """Returns how many rows wait."""
        self.values.fromlist(row)
        self.weights.append(weight)
        self.times.append(time)
        return len(self.times)

    def flush(self, engine: StreamEngine) -> None:
        if self.times:
            with uninterrupted():  # or rows that were learned would still wait, and count twice
                passed = engine.learn(
                    self._rows(), self.weights, None if self.times[0] is None else self.times
                )
                self.values, self.weights, self.times = array("d"), array("d"), []
            warn_of_jumps(passed, engine.memory, numbered=False)
        self._lag = self._asked_at = -1

    def _rows(self) -> np.ndarray:
        return np.array(self.values).reshape(len(self.times), -1)

    def answer(self, engine: StreamEngine, row: np.ndarray) -> tuple[int, Centres, np.ndarray]:
        """A valid row's label, the centres that gave it, and the row as a point among them."""
        memory, waiting, asked_at = engine.memory, len(self.times), self._asked_at
        self._asked_at = waiting
        if memory and memory.outcome and waiting <= self._lag and (waiting != asked_at or not waiting):
            centres, point = memory.outcome.centres, memory.choice.space.project(row)
            label = centres.predict_one(point)
            if not (waiting and (self._is_late(engine) or (label < 0 and self._is_gathering(engine, point)))):
                return label, centres, point
        self.flush(engine)
        memory, outcome = engine.recluster()
        self._lag = min(_LAG, memory.rows // 20)
        if memory.clock == "rows":
            self._lag = min(self._lag, int(engine.settings.span / 10))
        point = memory.choice.space.project(row)
        return outcome.centres.predict_one(point), outcome.centres, point

    def _is_late(self, engine: StreamEngine) -> bool:
        if self.times[0] is None or engine.memory is None:
            return False
        latest = read_times([max(self.times)], 1)[0]
        return (latest - engine.memory.leaders.head["now"])[0] > engine.settings.span / 10

    def _is_gathering(self, engine: StreamEngine, point: np.ndarray) -> bool:
        """Whether the rows that wait are well on the way to a new cluster at a point."""
        memory, outcome = engine.recluster()
        near = outcome.centres.lengths(memory.choice.space.project(self._rows()) - point) <= 1
        return np.dot(self.weights, near) >= outcome.min_weight / 2
