"""Shorthand for writing vector code in LLVM's language, which Numba compiles for the machine at hand."""

import math
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import partial
from typing import Any

from llvmlite import ir
from numba.core import cgutils

INT = ir.IntType(64)

SQUARES, SUM, MAXIMUM = NORMS = range(3)


def spread(builder: Any, value: Any, width: int) -> Any:
    vector = builder.insert_element(ir.VectorType(value.type, width)(ir.Undefined), value, ir.IntType(32)(0))
    return builder.shuffle_vector(vector, vector, ir.VectorType(ir.IntType(32), width)(None))


def load(builder: Any, array: Any, index: Any, width: int) -> Any:
    """``array[index : index + width]``."""
    kind = ir.VectorType(array.type.pointee, width)
    return builder.load(builder.bitcast(builder.gep(array, [index]), kind.as_pointer()), align=4)


def larger(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered(">", first, second), first, second)


def smaller(builder: Any, first: Any, second: Any) -> Any:
    return builder.select(builder.fcmp_ordered("<", first, second), first, second)


def fold_into(builder: Any, totals: Any, gap: Any, norm: int, fused: bool = False) -> None:
    """Add one column's gaps to the variable ``totals``. A ``fused`` square is rounded differently."""
    total, flags = builder.load(totals), ["contract"] * fused
    size = builder.fmul(gap, gap, flags=flags) if norm == SQUARES else larger(builder, gap, builder.fneg(gap))
    builder.store(
        larger(builder, total, size) if norm == MAXIMUM else builder.fadd(total, size, flags=flags), totals
    )


def reduce(builder: Any, vector: Any, combine: Callable[..., Any]) -> Any:
    """Combine the halves of a vector, then those of the result, and so on down to one value."""
    small = ir.IntType(32)
    while (half := vector.type.count // 2) >= 1:
        picks = (ir.VectorType(small, half)(list(range(start, start + half))) for start in (0, half))
        vector = combine(*(builder.shuffle_vector(vector, vector, pick) for pick in picks))
    return builder.extract_element(vector, small(0))


def at_most(builder: Any, values: Any, limit: Any) -> Any:
    """The mask of the lanes whose value is at most the limit."""
    width = values.type.count
    within = builder.fcmp_ordered("<=", values, spread(builder, limit, width))
    return builder.zext(builder.bitcast(within, ir.IntType(width)), INT)


def least(builder: Any, values: Any, mask: Any) -> Any:
    """The lanes of a mask that hold the least value among them."""
    width = values.type.count
    chosen = builder.bitcast(builder.trunc(mask, ir.IntType(width)), ir.VectorType(ir.IntType(1), width))
    values = builder.select(chosen, values, values.type([math.inf] * width))
    return builder.and_(at_most(builder, values, reduce(builder, values, partial(smaller, builder))), mask)


@contextmanager
def in_stretches(builder: Any, columns: Any, length: int) -> Iterator[tuple[Any, Any]]:
    """Loop over stretches of columns. Yields a loop over the stretch, and whether it is the last.

    The body must return in the last stretch; it may return sooner, once no lane is in range.
    """
    start, stretch = cgutils.alloca_once_value(builder, INT(0)), builder.append_basic_block()
    builder.branch(stretch)
    builder.position_at_end(stretch)
    first = builder.load(start)
    stop = builder.add(first, INT(length))
    last = builder.icmp_signed(">=", stop, columns)
    yield cgutils.for_range(builder, builder.select(last, columns, stop), first), last
    builder.store(stop, start)
    builder.branch(stretch)


def call_for_norm(
    builder: Any,
    name: str,
    write: Callable[[Any, int], None],
    norm: Any,
    values: list[Any],
    result: Any = INT,
) -> Any:
    """Have ``write(builder, norm)`` make one machine function for each norm, and call the right one."""
    shape, chosen = ir.FunctionType(result, [value.type for value in values]), None
    for each in NORMS:
        function = cgutils.get_or_insert_function(builder.module, shape, f"densetide_{name}_{each}")
        if function.is_declaration:
            function.linkage = "linkonce_odr"
            function.attributes.add("noinline")
            write(ir.IRBuilder(function.append_basic_block()), each)
        chosen = builder.select(builder.icmp_signed("==", norm, INT(each)), function, chosen or function)
    return builder.call(chosen, values)
