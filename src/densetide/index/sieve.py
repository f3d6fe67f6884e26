"""For wide rows, a float32 copy of the leaves that settles nearly every pair four times faster.

Each pair is judged against two limits, one on either side of eps by more than float32 can err. Only a
pair that falls between them goes to the float64 comparison, so the answer is always that one's.
"""

from collections.abc import Callable
from functools import partial, reduce
from typing import Any, NamedTuple

import numpy as np
from llvmlite import binding, ir
from numba import types
from numba.core import cgutils

from densetide.index.distance import LEAF, Ball, fold, rows_near
from densetide.index.tree import Tree, aligned_zeros
from densetide.runtime import vectors
from densetide.runtime.jit import helper, kernel, primitive
from densetide.runtime.primitives import column, count_lanes, first_lane, lane_range, lanes, scratch
from densetide.runtime.threads import run
from densetide.runtime.vectors import INT, SQUARES

WIDE = 8  # columns from which the copy pays for itself

_FEWEST_LEAVES = 16
_MANY_REGISTERS = bool(binding.get_host_cpu_features().get("avx512f"))  # enough for the sums of four rows
_ROUNDING = 2.0**-23  # twice the relative error of one float32 operation
_FARTHEST = 1e15  # in units of eps; clipping there can only shorten distances, and keeps squares finite


class Sieve(NamedTuple):
    points: np.ndarray  # like the tree's, but from a common origin and in units of the ball's radius
    errors: np.ndarray  # by leaf: how far rounding may have moved any of its rows


NO_SIEVE = Sieve(np.empty((0, 0, LEAF), np.float32), np.empty(0))


def make_sieve(tree: Tree, ball: Ball, threads: int, like: Tree | None = None) -> Sieve:
    """A sieve for this ball, or none if the rows are narrow. To compare two trees, make one ``like`` the other."""
    leaves, width, like = int(tree.head[0]["leaves"]), tree.points.shape[1], like or tree
    if width < WIDE or not leaves or like.head[0]["leaves"] < _FEWEST_LEAVES or ball.limit == np.inf:
        return NO_SIEVE
    sample = like.points[: like.head[0]["leaves"] : like.head[0]["leaves"] // 15 + 1, :, 0]
    origin = np.sort(sample, axis=0)[len(sample) // 2]
    radius = ball.limit**0.5 if ball.norm == SQUARES else ball.limit
    sieve = Sieve(aligned_zeros((leaves, width, LEAF), np.float32), np.empty(leaves))
    run(_round_leaves, leaves, tree, origin, Ball(ball.norm, radius), sieve, threads=threads, chunk=64)
    return sieve


@kernel
def _round_leaves(tree: Tree, origin: np.ndarray, unit: Ball, sieve: Sieve, start: int, stop: int) -> None:
    scale = 1 / unit.limit
    for leaf in range(start, stop):
        block, rounded, size = tree.points[leaf], sieve.points[leaf], 0.0
        for axis in range(len(origin)):
            centre = origin[axis]
            for lane in range(LEAF):
                rounded[axis, lane] = min(max((block[axis, lane] - centre) * scale, -_FARTHEST), _FARTHEST)
            least, most = lane_range(block[axis], block[axis], tree.leaves[leaf].used)
            size = fold(size, min(max(most - centre, centre - least) * scale, _FARTHEST), unit.norm)
        size = np.sqrt(size) if unit.norm == SQUARES else size
        sieve.errors[leaf] = _ROUNDING * size if tree.leaves[leaf].used else 0.0


@helper
def match_rows(
    asking: tuple[Tree, Sieve, int],
    rows: int,
    asked: tuple[Tree, Sieve, int],
    wanted: int,
    ball: Ball,
    hits: np.ndarray,
) -> int:
    """Set ``hits[lane]`` to the ``wanted`` neighbours, in one leaf, of some rows of another.

    Returns the rows that have any.
    """
    (tree, sieve, leaf), (other_tree, other_sieve, other) = asking, asked
    unsure, matched = rows, 0
    if len(sieve.errors):
        unsure = _sift(
            sieve.points[leaf],
            rows,
            other_sieve.points[other],
            wanted,
            Ball(ball.norm, sieve.errors[leaf] + other_sieve.errors[other]),
            hits,
        )
    for lane in lanes(unsure):
        hits[lane] = rows_near(other_tree.points[other], wanted, column(tree.points[leaf], lane), ball)
    for lane in lanes(rows):
        matched |= int(hits[lane] != 0) << lane
    return matched


@helper
def _sift(block: np.ndarray, rows: int, other: np.ndarray, wanted: int, error: Ball, hits: np.ndarray) -> int:
    """Returns the rows that float32 cannot settle."""
    drift, power = _ROUNDING * (len(block) + 4), 2 if error.norm == SQUARES else 1
    inner = 1 - error.limit - drift
    limits = (
        np.float32(((1 + error.limit) * (1 + drift)) ** power),
        np.float32(inner**power if inner > 0 else -1.0),
    )
    picks, masks, unsure = scratch(4, np.int64), scratch(8, np.int64), 0
    while rows:
        count = 4 if _MANY_REGISTERS and count_lanes(rows) > 2 else 2
        for at in range(count):
            picks[at], rows = first_lane(rows) if rows else picks[0], rows & (rows - 1)
        if count == 4:
            _scan_four(other, wanted, block, picks, error.norm, limits, masks)
        else:
            _scan_two(other, wanted, block, picks, error.norm, limits, masks)
        for at in range(count):
            hits[picks[at]] = masks[2 * at]
            unsure |= int(masks[2 * at] != masks[2 * at + 1]) << picks[at]
    return unsure


def _write_scan(builder: Any, norm: int, count: int) -> None:
    """Several rows against a block: each load then feeds several sums, and the processor's units stay busy."""
    block, wanted, asking, picks, columns, outer, inner, masks = builder.function.args
    points = [builder.gep(asking, [builder.load(builder.gep(picks, [INT(at)]))]) for at in range(count)]
    totals = [cgutils.alloca_once_value(builder, ir.VectorType(ir.FloatType(), LEAF)(None)) for _ in points]
    with vectors.in_stretches(builder, columns, 24) as (stretch, last):
        with stretch as loop:
            at = builder.mul(loop.index, INT(LEAF))
            values = vectors.load(builder, block, at, LEAF)
            for point, total in zip(points, totals, strict=True):
                query = vectors.spread(builder, builder.load(builder.gep(point, [at])), LEAF)
                vectors.fold_into(builder, total, builder.fsub(query, values), norm, fused=True)
        near = [
            builder.and_(vectors.at_most(builder, builder.load(total), outer), wanted) for total in totals
        ]
        none_near = builder.icmp_unsigned("==", reduce(builder.or_, near), INT(0))
        with builder.if_then(builder.or_(last, none_near)):
            for which, total in enumerate(totals):
                sure = builder.and_(vectors.at_most(builder, builder.load(total), inner), near[which])
                builder.store(near[which], builder.gep(masks, [INT(2 * which)]))
                builder.store(sure, builder.gep(masks, [INT(2 * which + 1)]))
            builder.ret(INT(0))


def _scanner(count: int) -> Callable[..., int]:
    """For each of the rows picked, a scan writes the mask of those that may be in range, then that surely are."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        block, asking, picks, masks = (
            context.make_array(signature.args[at])(context, builder, args[at]) for at in (0, 2, 3, 6)
        )
        columns, limits = builder.extract_value(block.shape, 0), cgutils.unpack_tuple(builder, args[5])
        values = [block.data, args[1], asking.data, picks.data, columns, *limits, masks.data]
        write = partial(_write_scan, count=count)
        return vectors.call_for_norm(builder, f"sieve_{count}", write, args[4], values)

    @primitive
    def scan(
        _: Any, block: Any, wanted: Any, asking: Any, picks: Any, norm: Any, limits: Any, masks: Any
    ) -> Any:
        return types.int64(block, types.int64, asking, picks, types.int64, limits, masks), emit

    return scan


_scan_two, _scan_four = _scanner(2), _scanner(4)
