"""Keep a mistyped time from fading everything else.

A row *jumps* if its time is so far ahead that learning it would leave next to nothing of the summary. It is
learned once the rows after it confirm the jump, and set aside if one of them is back at the old time.
The verdict rests on the order of the rows alone, so the summary does not depend on how they are cut into calls.
"""

import math
from typing import NamedTuple

import numpy as np

from densetide.runtime.jit import helper, kernel
from densetide.stream.memory import Memory
from densetide.stream.online import Arrivals
from densetide.stream.settings import Settings

NOTHING_WAITS = Arrivals(np.empty((0, 0)))
_HALF_LIVES = 3  # in a jump; with a window, a jump is longer than the window
MOST_WITNESSES = 8
_LEARNED, _SET_ASIDE, _WAITS = range(3)


class Passed(NamedTuple):
    """A call's rows, after their times were judged. A place counts from the call's first row, so the rows
    that waited from earlier calls have negative ones."""

    rows: Arrivals  # to learn
    waiting: Arrivals = NOTHING_WAITS  # the last rows, if nothing has confirmed or refuted their jump yet
    places: np.ndarray | None = None  # of the rows to learn; None if they are just the call's
    set_aside: tuple[tuple[int, float], ...] = ()  # the place and the time of each
    starts_over: bool = False  # the model's only row is among those


def screen_times(rows: Arrivals, waiting: Arrivals, memory: Memory | None, settings: Settings) -> Passed:
    if not len(rows.times):
        return Passed(rows, waiting)
    waited, weights = len(waiting.times), rows.weights if len(rows.weights) else None
    if waited:
        weighed = rows._replace(weights=np.ones(len(rows.times)) if weights is None else weights)
        rows = Arrivals(*map(np.concatenate, zip(waiting, weighed, strict=True)))
    now, count = (memory.now, memory.rows) if memory else (-math.inf, 0)
    jump = settings.span * (_HALF_LIVES if settings.window is None else 1)
    verdicts = np.zeros(len(rows.times), np.uint8)
    doubted, starts_over = _judge(rows.times, rows.weights, now, count, jump, verdicts)
    if not (doubted or waited):
        return Passed(rows)

    learned, aside, waits = (np.flatnonzero(verdicts == each) for each in (_LEARNED, _SET_ASIDE, _WAITS))
    rows = rows if len(rows.weights) else rows._replace(weights=np.ones(len(rows.times)))
    set_aside = list(zip((aside - waited).tolist(), rows.times[aside].tolist(), strict=True))
    if starts_over:
        set_aside.insert(0, (-waited - 1, now))
    to_learn, to_wait = (Arrivals(*(column[which] for column in rows)) for which in (learned, waits))
    return Passed(to_learn, to_wait, learned - waited, tuple(set_aside), starts_over)


@kernel
def _judge(
    times: np.ndarray, weights: np.ndarray, now: float, count: int, jump: float, verdicts: np.ndarray
) -> tuple[int, bool]:
    """Returns how many rows are not learned, and whether the one row of the model is refuted too."""
    doubted, starts_over, first = 0, False, -1
    for row in range(len(times)):
        time, verdict = times[row], _LEARNED
        if count == 1 and time < now - jump:  # either this row is wrong, or the only one before it
            if row + 1 == len(times):
                verdict = _WAITS
            elif times[row + 1] < now - jump and abs(times[row + 1] - time) <= jump:
                if first >= 0:
                    verdicts[first] = _SET_ASIDE
                doubted, starts_over = doubted + 1, starts_over or first < 0
                now, count = -np.inf, 0
        elif count and time > now + jump:
            verdict = _verdict_on_jump(times, weights, row, count, jump)
        if verdict == _WAITS:
            for later in range(row, len(times)):
                verdicts[later] = _WAITS
            return doubted + len(times) - row, starts_over
        verdicts[row] = verdict
        if verdict == _LEARNED:
            first = row if count == 0 else first
            now, count = max(now, time), count + 1
        else:
            doubted += 1
    return doubted, starts_over


@helper
def _verdict_on_jump(times: np.ndarray, weights: np.ndarray, row: int, count: int, jump: float) -> int:
    """A young stream needs fewer witnesses. A row of no weight is there only to move the clock."""
    witnesses = min(max(math.ceil(math.sqrt(count)), 2), MOST_WITNESSES)
    for later in range(row, row + witnesses):
        if later == len(times):
            return _WAITS
        if times[later] < times[row] - jump:
            return _SET_ASIDE
        if len(weights) and weights[later] == 0 and later + 1 == len(times):
            break
    return _LEARNED
