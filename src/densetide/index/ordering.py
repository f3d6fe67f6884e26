"""Sort rows so that neighbours end up together: a top-down radix sort over halved cells.

Each round takes a run of rows, halves its widest axes a few times and sorts the rows by cell. The axes
and their ranges are chosen afresh for each run, so skewed data, outliers and wide rows all sort well.
"""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import LEAF
from densetide.runtime.jit import helper, kernel
from densetide.runtime.primitives import first_lane, scratch
from densetide.runtime.threads import count_threads, run

UNCUT = 2**31 - 1

_BITS = 11  # halvings in one round, at most
_LONG_RUN = 20_000
_CELLS = 1 << _BITS
_WIDE_BITS = 4  # with many columns, choosing axes well matters more than sorting fast


class Ordering(NamedTuple):
    rows: np.ndarray  # row numbers, in spatial order
    depths: np.ndarray  # how many halvings it took to part each row from the one before, or UNCUT
    cells: np.ndarray  # scratch
    spare: np.ndarray  # scratch


def sort_rows(points: np.ndarray, threads: int) -> Ordering:
    """Order the rows so that each run between two cuts fits in a leaf."""
    count = len(points)
    order = Ordering(
        np.arange(count, dtype=np.int32),
        np.full(count + 1, UNCUT, np.int32),
        np.empty(count, np.uint16),
        np.empty(count, np.int32),
    )
    order.depths[0] = order.depths[count] = 0
    runs, fully = np.array([0, count]), False
    while count > LEAF and not fully:  # one cut at a time, until no run is too long for threads to share
        longest = count if len(runs) == 2 else int((runs[1:] - runs[:-1]).max())
        fully = longest <= _LONG_RUN or longest <= count // (2 * count_threads(threads))
        chunk = 1 + 4096 * len(runs) // count
        run(_sort_runs, len(runs) - 1, points, order, runs, fully, threads=threads, chunk=chunk)
        runs = runs if fully else np.flatnonzero(order.depths != UNCUT)
    return order


@kernel
def _sort_runs(
    points: np.ndarray, order: Ordering, runs: np.ndarray, fully: bool, first: int, last: int
) -> None:
    """Cut each run that is too long for a leaf: once, or until all its pieces fit."""
    start = runs[first]
    while start < runs[last]:
        stop = start + 1
        while order.depths[stop] == UNCUT:
            stop += 1
        if stop - start > LEAF:
            _cut_run(points, order, start, stop)
        if stop - start <= LEAF or not fully:
            start = stop


@helper
def _cut_run(points: np.ndarray, order: Ordering, start: int, stop: int) -> None:
    count = stop - start
    depth = max(order.depths[start], order.depths[stop]) + 1
    bits = 1
    while bits < (_BITS if points.shape[1] <= 8 else _WIDE_BITS) and 12 << bits < count:
        bits += 1
    ends = scratch(_CELLS, np.int32)
    for stride in (1 + count // (4 + 4 * bits), 1):  # a sample usually tells the rows apart
        _assign_cells(points, order, start, stop, stride, bits)
        for cell in range(1 << bits):
            ends[cell] = 0
        for at in range(start, stop):
            ends[order.cells[at]] += 1
        if ends[order.cells[start]] < count:
            _sort_by_cell(order, start, stop, ends, bits, depth)
            return
        if _are_equal(points, order.rows, start, stop):
            break
    for piece in range(1, (count + LEAF - 1) // LEAF):  # equal rows: any cut is as good
        order.depths[start + piece * LEAF] = depth + 32 - first_lane(piece)


@helper
def _are_equal(points: np.ndarray, rows: np.ndarray, start: int, stop: int) -> bool:
    """One pass row by row, where ``_assign_cells`` would make one for each column."""
    first, differences = points[rows[start]], 0
    for at in range(start + 1, stop):
        point = points[rows[at]]
        for axis in range(len(first)):
            differences += point[axis] != first[axis]
        if differences:
            return False
    return True


@helper
def _sort_by_cell(order: Ordering, start: int, stop: int, ends: np.ndarray, bits: int, depth: int) -> None:
    """A counting sort. ``ends`` comes in as the size of each cell."""
    at, previous = start, 0
    for cell in range(1 << bits):
        size, ends[cell] = ends[cell], at
        if size:
            if at > start:
                order.depths[at], differing = depth + bits, cell ^ previous
                while differing:
                    order.depths[at], differing = order.depths[at] - 1, differing >> 1
            at, previous = at + size, cell
    for at in range(start, stop):
        order.spare[at] = order.rows[at]
    for at in range(start, stop):
        cell = order.cells[at]
        order.rows[ends[cell]] = order.spare[at]
        ends[cell] += 1


@helper
def _assign_cells(points: np.ndarray, order: Ordering, start: int, stop: int, stride: int, bits: int) -> None:
    """Number each row's cell so that the first halving is the highest bit."""
    axes, owners = scratch(_BITS, np.int64), scratch(_BITS, np.int64)
    lows, widths, steps = scratch(_BITS, np.float64), scratch(_BITS, np.float64), scratch(_BITS, np.float64)
    kept = min(bits, points.shape[1])
    for axis in range(points.shape[1]):
        low, width = _typical_range(points, order.rows, start, stop, stride, axis)
        narrowest = min(axis, kept - 1)
        for at in range(kept if axis >= kept else 0):
            narrowest = at if widths[at] < widths[narrowest] else narrowest
        if axis < kept or width > widths[narrowest]:
            axes[narrowest], lows[narrowest], widths[narrowest], steps[narrowest] = axis, low, width, width
    for bit in range(bits - 1, -1, -1):
        owners[bit] = 0
        for at in range(kept):
            owners[bit] = at if steps[at] > steps[owners[bit]] else owners[bit]
        steps[owners[bit]] /= 2
    for at in range(start, stop):
        order.cells[at] = 0
    codes = scratch(_CELLS, np.uint16)  # the bits that each step along one axis adds to a cell's number
    for each in range(kept):
        codes[0], size = 0, 1
        for bit in range(bits):
            if owners[bit] == each:
                for step in range(size):
                    codes[size + step] = codes[step] | 1 << bit
                size *= 2
        if size > 1:
            axis, low, scale, top = axes[each], lows[each], size / max(widths[each], 1e-300), size - 1.0
            for at in range(start, stop):
                order.cells[at] |= codes[
                    int(min(max((points[order.rows[at], axis] - low) * scale, 0.0), top))
                ]


@helper
def _typical_range(
    points: np.ndarray, rows: np.ndarray, start: int, stop: int, stride: int, axis: int
) -> tuple[float, float]:
    """The start and width of the range that holds most values of one column."""
    origin = points[rows[start], axis]
    least = most = total = squares = count = 0.0
    for at in range(start, stop, stride):
        value = points[rows[at], axis] - origin
        least, most = min(least, value), max(most, value)
        total, squares, count = total + value, squares + value * value, count + 1
    mean = total / count
    reach = 2.2 * np.sqrt(max(squares / count - mean * mean, 0.0))
    low = max(least, mean - reach)
    return origin + low, min(most, mean + reach) - low
