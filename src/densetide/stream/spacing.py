"""The distance between two rows that each lie in one piece, four columns at a time."""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils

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
