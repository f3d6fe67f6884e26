"""Distances to leaders, in vector code: from one row four columns at a time, and from a block of rows at once."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

from densetide.index.distance import LEAF
from densetide.runtime import vectors
from densetide.runtime.jit import primitive
from densetide.runtime.vectors import INT, MAXIMUM, NORMS


def _emit_distance(builder: Any, point: Any, other: Any, norm: int) -> Any:
    quads = builder.lshr(point.nitems, INT(2))
    totals = cgutils.alloca_once_value(builder, ir.VectorType(ir.DoubleType(), 4)(None))
    total = cgutils.alloca_once_value(builder, ir.DoubleType()(0))
    with builder.if_then(builder.icmp_unsigned("!=", quads, INT(0))):
        with cgutils.for_range(builder, quads) as loop:
            values = (
                vectors.load(builder, row.data, builder.shl(loop.index, INT(2)), 4) for row in (point, other)
            )
            vectors.fold_into(builder, totals, builder.fsub(*values), norm)
        combine = (lambda a, b: vectors.larger(builder, a, b)) if norm == MAXIMUM else builder.fadd
        builder.store(vectors.reduce(builder, builder.load(totals), combine), total)
    for extra in range(3):
        axis = builder.add(builder.shl(quads, INT(2)), INT(extra))
        with builder.if_then(builder.icmp_unsigned("<", axis, point.nitems)):
            values = (builder.load(builder.gep(row.data, [axis])) for row in (point, other))
            vectors.fold_into(builder, total, builder.fsub(*values), norm)
    return builder.load(total)


@primitive
def distance(_: Any, point: Any, other: Any, norm: Any) -> Any:
    """As a ball's limit measures it: squares take no root."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        first, second = (context.make_array(point)(context, builder, value) for value in args[:2])
        result = cgutils.alloca_once(builder, ir.DoubleType())
        for each in NORMS:
            with builder.if_then(builder.icmp_signed("==", args[2], INT(each))):
                builder.store(_emit_distance(builder, first, second, each), result)
        return builder.load(result)

    return types.float64(point, other, types.int64), emit


def _write_challenge(builder: Any, norm: int) -> None:
    block, *standings, centres, columns, listed, count = builder.function.args
    nearest, best, second = held = [
        cgutils.alloca_once_value(builder, vectors.load(builder, array, INT(0), LEAF)) for array in standings
    ]
    zeros = ir.VectorType(ir.DoubleType(), LEAF)(None)
    totals, before = (cgutils.alloca_once_value(builder, zeros) for _ in range(2))
    with cgutils.for_range(builder, count) as outer:
        row = builder.load(builder.gep(listed, [outer.index]))
        centre = builder.gep(centres, [builder.mul(row, columns)])
        builder.store(zeros, totals)
        with cgutils.for_range(builder, columns) as inner:
            value = vectors.spread(builder, builder.load(builder.gep(centre, [inner.index])), LEAF)
            values = vectors.load(builder, block, builder.mul(inner.index, INT(LEAF)), LEAF)
            vectors.fold_into(builder, totals, builder.fsub(value, values), norm, fused=True)
        length, least = builder.load(totals), builder.load(best)
        wins, loser = builder.fcmp_ordered("<", length, least), vectors.larger(builder, least, length)
        builder.store(
            builder.select(wins, vectors.spread(builder, row, LEAF), builder.load(nearest)), nearest
        )
        builder.store(vectors.smaller(builder, loser, builder.load(second)), second)
        builder.store(vectors.smaller(builder, length, least), best)
        builder.store(least, before)
    for variable, array in zip(held, standings, strict=True):
        builder.store(builder.load(variable), builder.bitcast(array, variable.type), align=4)
    tied = builder.fcmp_ordered("==", builder.load(totals), builder.load(before))
    builder.ret(builder.zext(builder.bitcast(tied, ir.IntType(LEAF)), INT))


@primitive
def challenge(_: Any, ahead: Any, centres: Any, listed: Any, count: Any, norm: Any) -> Any:
    """Each of the first ``count`` listed centres in turn takes those rows of a lookahead that it is nearer to.

    Returns the mask of the rows for which the last one tied.
    """

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        kinds, values = (
            [*ahead.types[:4], centres, listed],
            [*cgutils.unpack_tuple(builder, args[0])[:4], *args[1:3]],
        )
        *arrays, table, rows = (
            context.make_array(kind)(context, builder, value)
            for kind, value in zip(kinds, values, strict=True)
        )
        given = [
            *(array.data for array in arrays),
            table.data,
            builder.extract_value(table.shape, 1),
            rows.data,
            args[3],
        ]
        return vectors.call_for_norm(builder, "challenge", _write_challenge, args[4], given)

    return types.int64(ahead, centres, listed, types.int64, types.int64), emit
