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


def window_end(
    times: np.ndarray, counts: np.ndarray, sent: np.ndarray, held: np.ndarray, span: float
) -> float:
    """The newest confirmed time. Each of ``times`` stands for so many rows.

    ``sent`` are the batch's own times, and ``held`` is the newest of the model's confirmed rows, if it has any.
    Rows that only wait confirm nothing, or old typos would take over a window that has grown quiet.
    """
    order = np.argsort(times, kind="stable")
    times = times[order]
    stops = np.append(np.flatnonzero(np.diff(times) > span) + 1, len(times))  # of the stretches between jumps
    if len(stops) == 1:
        return float(times[-1])
    ends, before = times[stops - 1], np.append(0, np.cumsum(counts[order]))
    sizes = np.diff(before[stops], prepend=0)
    in_window = before[stops] - before[times.searchsorted(ends - span, "right")]
    new_rows = np.bincount(ends.searchsorted(sent), minlength=len(stops))
    is_heard = new_rows > 0
    is_heard[ends.searchsorted(held)] = True
    holds_batch = new_rows >= max(len(sent), _LEAST_BATCH)

    followed = 0
    for stretch in np.flatnonzero(is_heard).tolist():
        if holds_batch[stretch] or confirms(sizes[stretch], in_window[followed]):
            followed = stretch
    return float(ends[followed])


def describe_waiting(where: str, rows: Batch, clock: Clock | None) -> str:
    """``where`` names the first of the rows."""
    assert rows.times is not None
    others = f", with {len(rows) - 1:,} more like it," * (len(rows) > 1)
    return (
        f"{where}: the time {spell_time(rows.times[0], clock)} is in the far future of the other rows, so "
        f"this row is set aside{others} until it is corrected or more rows confirm the jump"
    )
