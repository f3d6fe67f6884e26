"""Where a sliding window ends.

It ends at the newest time among the rows, with one exception. A *jump* is a gap in the times that is
longer than the window, so following it would expire every row before it. A mistyped year looks just like
that, so the rows after a jump wait outside the model until there are enough of them to confirm it.
"""

import numpy as np

from densetide.core.clock import Clock, spell_time
from densetide.exact.batch import Batch

_LEAST_BATCH = 3  # rows that confirm a jump if they are all that a batch brings


def confirms(witnesses: float, displaced: float) -> bool:
    """Whether so many rows after a jump outweigh the rows in the window before it."""
    return witnesses * witnesses >= displaced


def window_end(times: np.ndarray, counts: np.ndarray, sent: np.ndarray, span: float) -> float:
    """The newest confirmed time. Each of ``times`` stands for so many rows; ``sent`` are the batch's own."""
    order = np.argsort(times, kind="stable")
    times = times[order]
    before = np.append(0, np.cumsum(counts[order]))
    stops = np.append(np.flatnonzero(np.diff(times) > span) + 1, len(times))  # of the stretches between jumps
    starts = np.append(0, stops[:-1])
    if len(stops) == 1:
        return float(times[-1])
    sizes = before[stops] - before[starts]
    in_window = before[stops] - before[times.searchsorted(times[stops - 1] - span, "right")]
    holds_batch = np.zeros(len(stops), bool)
    if len(sent) >= _LEAST_BATCH:
        holds_batch = (times[starts] <= sent.min()) & (sent.max() <= times[stops - 1])

    is_heard = (sizes > 1) | np.isin(times[starts], sent)  # a lone row counts only as it comes

    followed = 0
    for stretch in range(1, len(stops)):
        if holds_batch[stretch] or (is_heard[stretch] and confirms(sizes[stretch], in_window[followed])):
            followed = stretch
    return float(times[stops[followed] - 1])


def describe_waiting(where: str, rows: Batch, clock: Clock | None) -> str:
    """``where`` names the first of the rows."""
    assert rows.times is not None
    others = f", with {len(rows) - 1:,} more like it," * (len(rows) > 1)
    return (
        f"{where}: the time {spell_time(rows.times[0], clock)} is in the far future of the other rows, so "
        f"this row is set aside{others} until it is corrected or more rows confirm the jump"
    )
