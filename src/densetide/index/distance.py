"""The one comparison that decides who is a neighbour, for a whole block of rows or boxes at once.

Every distance is a float64 fold over coordinate differences, in column order. Rounding is monotonic,
so the same fold over the gaps between boxes can never rule out a pair that it would accept as rows.
"""

from collections.abc import Callable
from typing import Any, NamedTuple

import numpy as np
from llvmlite import ir
from numba import types
from numba.core import cgutils

from densetide.runtime.jit import helper, primitive

LEAF = 32  # rows in a leaf
FANOUT = 16  # boxes in a node

SQUARES, SUM, MAXIMUM = range(3)

_INT, _REAL = ir.IntType(64), ir.DoubleType()
_COLUMNS_PER_CHECK = 12  # wide rows stop early once every lane is out of range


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


def _larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def _spread(builder: Any, value: Any, width: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), width)(None))


def _emit_scan(builder: Any, width: int, norm: int, boxes: bool) -> None:
    """Write the loop for one norm: ``fold`` on ``width`` lanes, returning the mask of those in range."""
    lows, highs, low, high, stride, columns, limit, wanted = builder.function.args
    vector = ir.VectorType(_REAL, width)
    totals = cgutils.alloca_once_value(builder, vector(None))

    def block_at(block: Any, axis: Any) -> Any:
        cell = builder.gep(block, [builder.mul(axis, _INT(width))])
        return builder.load(builder.bitcast(cell, vector.as_pointer()), align=8)

    def query_at(query: Any, axis: Any) -> Any:
        return _spread(builder, builder.load(builder.gep(query, [builder.mul(axis, stride)])), width)

    with cgutils.for_range_slice(builder, _INT(0), columns, _INT(_COLUMNS_PER_CHECK)) as (start, _):
        stop = builder.add(start, _INT(_COLUMNS_PER_CHECK))
        last = builder.icmp_signed(">=", stop, columns)
        with cgutils.for_range_slice(builder, start, builder.select(last, columns, stop), _INT(1)) as (
            axis,
            _,
        ):
            gap = builder.fsub(query_at(high, axis), block_at(lows, axis))
            if boxes:
                beyond = builder.fsub(query_at(low, axis), block_at(highs, axis))
                gap = _larger(builder, _larger(builder, builder.fneg(gap), beyond), vector(None))
            elif norm != SQUARES:
                gap = _larger(builder, gap, builder.fneg(gap))
            total = builder.load(totals)
            if norm == MAXIMUM:
                builder.store(_larger(builder, total, gap), totals)
            else:
                builder.store(builder.fadd(total, builder.fmul(gap, gap) if norm == SQUARES else gap), totals)
        near = builder.fcmp_ordered("<=", builder.load(totals), _spread(builder, limit, width))
        mask = builder.and_(builder.zext(builder.bitcast(near, ir.IntType(width)), _INT), wanted)
        with builder.if_then(builder.or_(last, builder.icmp_unsigned("==", mask, _INT(0)))):
            builder.ret(mask)
    builder.ret(wanted)


def _scanner(width: int, boxes: bool) -> Callable[..., int]:
    """Make ``scan(lows, highs, wanted, low, high, ball)``, one machine function for each norm."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        lows, highs, low, high = (
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 1, 3, 4)
        )
        norm, limit = cgutils.unpack_tuple(builder, args[5])
        stride = builder.lshr(builder.extract_value(low.strides, 0), _INT(3))
        columns = builder.extract_value(low.shape, 0)
        values = [lows.data, highs.data, low.data, high.data, stride, columns, limit, args[2]]
        shape = ir.FunctionType(_INT, [value.type for value in values])
        chosen = None
        for each in (SQUARES, SUM, MAXIMUM):
            scan = cgutils.get_or_insert_function(builder.module, shape, f"scan_{width}_{boxes}_{each}")
            if scan.is_declaration:
                scan.linkage = "linkonce_odr"
                scan.attributes.add("noinline")
                _emit_scan(ir.IRBuilder(scan.append_basic_block()), width, each, boxes)
            chosen = builder.select(builder.icmp_signed("==", norm, _INT(each)), scan, chosen or scan)
        return builder.call(chosen, values)

    @primitive
    def scan(_: Any, lows: Any, highs: Any, wanted: Any, low: Any, high: Any, ball: Any) -> Any:
        return types.int64(lows, highs, types.int64, low, high, ball), emit

    return scan


_scan_rows, _scan_rows_by_box, _scan_boxes = (
    _scanner(LEAF, False),
    _scanner(LEAF, True),
    _scanner(FANOUT, True),
)


@helper
def rows_near(block: np.ndarray, wanted: int, point: np.ndarray, ball: Ball) -> int:
    """Which of the ``wanted`` rows of a leaf's block are neighbours of a point."""
    return _scan_rows(block, block, wanted, point, point, ball)


@helper
def rows_near_box(block: np.ndarray, wanted: int, low: np.ndarray, high: np.ndarray, ball: Ball) -> int:
    """Which of the ``wanted`` rows of a leaf's block could have a neighbour in a box."""
    return _scan_rows_by_box(block, block, wanted, low, high, ball)


@helper
def boxes_near(boxes: np.ndarray, wanted: int, low: np.ndarray, high: np.ndarray, ball: Ball) -> int:
    """Which of the ``wanted`` boxes of a node come within range of a box."""
    return _scan_boxes(boxes[0], boxes[1], wanted, low, high, ball)
