"""The one comparison that decides who is a neighbour, for a whole block of rows or boxes at once.

Every distance is a float64 fold over coordinate differences, in column order. Rounding is monotonic,
so the same fold over the gaps between boxes can never rule out a pair that it would accept as rows.
"""

from collections.abc import Callable
from functools import partial
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from densetide.runtime import vectors
from densetide.runtime.jit import helper, primitive
from densetide.runtime.vectors import INT, SQUARES, SUM

LEAF = 32  # rows in a leaf
FANOUT = 16  # boxes in a node


class Ball(NamedTuple):
    """Two rows are neighbours when the ``norm`` of their difference is at most ``limit``."""

    norm: int  # SQUARES takes no root: its limit is a square
    limit: float


@helper
def fold(total: float, gap: float, norm: int) -> float:
    """Add one column's gap, which is not negative, to a distance."""
    if norm == SQUARES:
        return total + gap * gap
    return total + gap if norm == SUM else max(total, gap)


@helper
def farthest(
    low: np.ndarray, high: np.ndarray, other_low: np.ndarray, other_high: np.ndarray, ball: Ball
) -> float:
    """The greatest distance between two boxes, or some value past the limit. A row is a box too."""
    total = 0.0
    for axis in range(len(low)):
        total = fold(total, max(high[axis] - other_low[axis], other_high[axis] - low[axis]), ball.norm)
        if total > ball.limit:
            break
    return total


@helper
def is_tight(low: np.ndarray, high: np.ndarray, ball: Ball) -> bool:
    """Whether all rows in a box are neighbours of each other."""
    return farthest(low, high, low, high, ball) <= ball.limit


def _write_scan(builder: Any, norm: int, width: int, boxes: bool, nearest: bool) -> None:
    """``fold`` on ``width`` lanes at once, returning the mask of those in range, or the nearest of them."""
    lows, highs, low, high, stride, columns, limit, wanted = builder.function.args
    zeros = ir.VectorType(ir.DoubleType(), width)(None)
    totals = cgutils.alloca_once_value(builder, zeros)

    def gaps(query: Any, block: Any, axis: Any) -> Any:
        value = builder.load(builder.gep(query, [builder.mul(axis, stride)]))
        values = vectors.load(builder, block, builder.mul(axis, INT(width)), width)
        return builder.fsub(vectors.spread(builder, value, width), values)

    with vectors.in_stretches(builder, columns, 12) as (stretch, last):
        with stretch as loop:
            gap = gaps(high, lows, loop.index)
            if boxes:
                gap = vectors.larger(builder, builder.fneg(gap), gaps(low, highs, loop.index))
                gap = vectors.larger(builder, gap, zeros)
            vectors.fold_into(builder, totals, gap, norm)
        mask = builder.and_(vectors.at_most(builder, builder.load(totals), limit), wanted)
        with builder.if_then(builder.icmp_unsigned("==", mask, INT(0))):
            builder.ret(mask)
        with builder.if_then(last):
            builder.ret(vectors.least(builder, builder.load(totals), mask) if nearest else mask)


def _scanner(width: int, boxes: bool, nearest: bool = False) -> Callable[..., int]:
    """Make ``scan(lows, highs, wanted, low, high, ball)``."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lows, highs, low, high = (
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 1, 3, 4)
        )
        norm, limit = cgutils.unpack_tuple(builder, args[5])
        stride = builder.lshr(builder.extract_value(low.strides, 0), INT(3))
        columns = builder.extract_value(low.shape, 0)
        values = [lows.data, highs.data, low.data, high.data, stride, columns, limit, args[2]]
        write = partial(_write_scan, width=width, boxes=boxes, nearest=nearest)
        return vectors.call_for_norm(builder, f"scan_{width}_{boxes}_{nearest}", write, norm, values)

    @primitive
    def scan(_: Any, lows: Any, highs: Any, wanted: Any, low: Any, high: Any, ball: Any) -> Any:
        return types.int64(lows, highs, types.int64, low, high, ball), emit

    return scan


_scan_rows, _scan_nearest_rows = _scanner(LEAF, boxes=False), _scanner(LEAF, boxes=False, nearest=True)
_scan_rows_by_box, _scan_boxes = _scanner(LEAF, boxes=True), _scanner(FANOUT, boxes=True)


@helper
def rows_near(block: np.ndarray, wanted: int, point: np.ndarray, ball: Ball) -> int:
    """Which of the ``wanted`` rows of a leaf's block are neighbours of a point."""
    return _scan_rows(block, block, wanted, point, point, ball)


@helper
def rows_nearest(block: np.ndarray, wanted: int, point: np.ndarray, ball: Ball) -> int:
    """The nearest of those neighbours: one row, unless several tie."""
    return _scan_nearest_rows(block, block, wanted, point, point, ball)


@helper
def rows_near_box(block: np.ndarray, wanted: int, low: np.ndarray, high: np.ndarray, ball: Ball) -> int:
    """Which of the ``wanted`` rows of a leaf's block could have a neighbour in a box."""
    return _scan_rows_by_box(block, block, wanted, low, high, ball)


@helper
def boxes_near(boxes: np.ndarray, wanted: int, low: np.ndarray, high: np.ndarray, ball: Ball) -> int:
    """Which of the ``wanted`` boxes of a node come within range of a box."""
    return _scan_boxes(boxes[0], boxes[1], wanted, low, high, ball)
