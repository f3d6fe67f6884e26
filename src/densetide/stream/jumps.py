"""Keep a mistyped time from fading everything else.

A row *jumps* if its time is so far ahead that learning it would leave next to nothing of the summary. It is
learned once the rows after it confirm the jump, and set aside if one of them is back at the old time.
The first rows have no old time to be judged by, so a copy of them is kept: if one or two turn out to lie far
ahead of the rows after them, the model starts over without those.
The verdict rests on the order of the rows alone, so the summary does not depend on how they are cut into calls.
"""

import math
from typing import NamedTuple

import numpy as np

from densetide.runtime.jit import helper, kernel
from densetide.stream.memory import Memory
from densetide.stream.online import Arrivals
from densetide.stream.settings import Settings
from densetide.stream.warmup import joined

NO_ROWS = Arrivals(np.empty((0, 0)))
_HALF_LIVES = 3  # in a jump; with a window, a jump is longer than the window
_FEWEST_WITNESSES, MOST_WITNESSES = 3, 8
_LEARNED, _SET_ASIDE, _WAITS, _REFUTES = range(4)


class Held(NamedTuple):
    """The rows that later ones may yet bear witness for or against."""

    earliest: Arrivals = NO_ROWS  # all that were learned, while they are fewer than MOST_WITNESSES
    waiting: Arrivals = NO_ROWS  # the last rows, if nothing has confirmed or refuted their jump yet


NOTHING_HELD = Held()


class Passed(NamedTuple):
    """A call's rows, after their times were judged. A place counts from the call's first row, so the rows
    that were held from earlier calls have negative ones."""

    rows: Arrivals  # to learn
    held: Held = NOTHING_HELD
    places: np.ndarray | None = None  # of the rows to learn; None if they are just the call's
    set_aside: tuple[tuple[int, float], ...] = ()  # the place and the time of each
    starts_over: bool = False  # some of those had been learned, so ``rows`` are all that the model is to have


def screen_times(rows: Arrivals, held: Held, memory: Memory | None, settings: Settings) -> Passed:
    if not len(rows.times):
        return Passed(rows, held)
    now = memory.now if memory else -math.inf
    jump = settings.span * (_HALF_LIVES if settings.window is None else 1)
    known, waited = len(held.earliest.times), len(held.waiting.times)
    if not (known or waited) and rows.times[rows.times.argmax()] <= now + jump:
        return Passed(rows)  # as for most small calls, to which the kernel would add a tenth
    count = memory.rows if memory else 0
    if known or waited:
        rows = joined(tuple(_weighed(part) for part in (*held, rows) if len(part.times)))
    verdicts = np.zeros(len(rows.times), np.uint8)
    doubted = _judge(rows.times, rows.weights, known, now, count, jump, verdicts)
    is_young = count == known
    if not (doubted or waited):
        is_young &= len(rows.times) < MOST_WITNESSES
        held = Held(_taken(rows, np.arange(len(rows.times)))) if is_young else NOTHING_HELD
        return Passed(rows.between(known, None) if known else rows, held)

    learned, aside, waits = (np.flatnonzero(verdicts == each) for each in (_LEARNED, _SET_ASIDE, _WAITS))
    starts_over, own = bool((aside < known).any()), known + waited
    new = learned if starts_over else learned[known:]
    earliest = _taken(rows, learned) if is_young and len(learned) < MOST_WITNESSES else NO_ROWS
    set_aside = tuple(zip((aside - own).tolist(), rows.times[aside].tolist(), strict=True))
    return Passed(_taken(rows, new), Held(earliest, _taken(rows, waits)), new - own, set_aside, starts_over)


def _weighed(rows: Arrivals) -> Arrivals:
    return rows if len(rows.weights) else rows._replace(weights=np.ones(len(rows.times)))


def _taken(rows: Arrivals, which: np.ndarray) -> Arrivals:
    """A copy of some rows."""
    return Arrivals(*(column[which] for column in _weighed(rows)))


@kernel
def _judge(
    times: np.ndarray,
    weights: np.ndarray,
    known: int,
    now: float,
    count: int,
    jump: float,
    verdicts: np.ndarray,
) -> int:
    """Returns how many rows are not learned. The first ``known`` are among the ``count`` that the model has."""
    doubted, has_all_rows = 0, known == count
    for row in range(known, len(times)):
        time, verdict = times[row], _LEARNED
        if count and time > now + jump:
            verdict = _verdict_on_jump(times, weights, row, count, jump)
        elif has_all_rows and count < MOST_WITNESSES and time < now - jump:
            verdict = _verdict_on_fall(times, verdicts, row, now, jump)
        if verdict == _WAITS:
            for later in range(row, len(times)):
                verdicts[later] = _WAITS
            return doubted + len(times) - row
        if verdict == _REFUTES:
            now, refuted = _set_aside_those_ahead(times, verdicts, row, jump)
            verdict, count, doubted = _LEARNED, count - refuted, doubted + refuted
        verdicts[row] = verdict
        if verdict == _LEARNED:
            now, count = max(now, time), count + 1
        else:
            doubted += 1
    return doubted


@helper
def _verdict_on_jump(times: np.ndarray, weights: np.ndarray, row: int, count: int, jump: float) -> int:
    """A young stream needs fewer witnesses. A row of no weight is there only to move the clock."""
    witnesses = min(max(math.ceil(math.sqrt(count)), _FEWEST_WITNESSES), MOST_WITNESSES)
    for later in range(row, row + witnesses):
        if later == len(times):
            return _WAITS
        if times[later] < times[row] - jump:
            return _SET_ASIDE
        if len(weights) and weights[later] == 0 and later + 1 == len(times):
            break
    return _LEARNED


@helper
def _verdict_on_fall(times: np.ndarray, verdicts: np.ndarray, row: int, now: float, jump: float) -> int:
    """Either this row is late, or the few before it that lie far ahead are wrong."""
    ahead = 0
    for earlier in range(row):
        if verdicts[earlier] == _LEARNED and times[row] < times[earlier] - jump:
            ahead += 1
    if ahead >= _FEWEST_WITNESSES:
        return _LEARNED
    for later in range(row, row + _FEWEST_WITNESSES):
        if later == len(times):
            return _WAITS
        if times[later] >= now - jump or abs(times[later] - times[row]) > jump:
            return _LEARNED
    return _REFUTES


@helper
def _set_aside_those_ahead(
    times: np.ndarray, verdicts: np.ndarray, row: int, jump: float
) -> tuple[float, int]:
    """Of the rows learned before this one. Returns the newest time that is left, and how many went."""
    now, refuted = -np.inf, 0
    for earlier in range(row):
        if verdicts[earlier] != _LEARNED:
            continue
        if times[row] < times[earlier] - jump:
            verdicts[earlier] = _SET_ASIDE
            refuted += 1
        else:
            now = max(now, times[earlier])
    return now, refuted
