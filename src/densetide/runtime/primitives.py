"""Machine operations that Numba has no name for. They can be called from kernels only.

A *mask* is an integer with one bit for each *lane* (position) of a block.
"""

import math
from functools import partial
from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

from densetide.runtime import vectors
from densetide.runtime.jit import primitive
from densetide.runtime.vectors import INT

_TRUE = ir.IntType(1)(1)


@primitive
def first_lane(_: Any, mask: Any) -> Any:
    """The lowest lane of a mask that is not empty."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.cttz(args[0], _TRUE)


@primitive
def count_lanes(_: Any, mask: Any) -> Any:
    """How many lanes a mask holds."""
    return types.int64(types.int64), lambda context, builder, signature, args: builder.ctpop(args[0])


class _Lanes(types.SimpleIteratorType):
    def __init__(self) -> None:
        super().__init__("lanes", types.int64)


@register_model(_Lanes)
class _LanesModel(models.PrimitiveModel):
    def __init__(self, manager: Any, kind: Any) -> None:
        super().__init__(manager, kind, INT.as_pointer())


@lower_builtin("iternext", _Lanes)
@iternext_impl(RefType.UNTRACKED)
def _next_lane(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    left = builder.load(args[0])
    result.set_valid(builder.icmp_unsigned("!=", left, INT(0)))
    result.yield_(builder.cttz(left, _TRUE))
    builder.store(builder.and_(left, builder.sub(left, INT(1))), args[0])


@primitive
def lanes(_: Any, mask: Any) -> Any:
    """Iterate over the lanes of a mask, lowest first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return _Lanes()(types.int64), emit


def _vector(context: Any, builder: Any, kind: Any, data: Any, length: Any, stride: Any = None) -> Any:
    array = context.make_array(kind)(context, builder)
    size = INT(kind.dtype.bitwidth // 8)
    populate_array(array, data=data, shape=[length], strides=[stride or size], itemsize=size, meminfo=None)
    return array._getvalue()


@primitive
def scratch(_: Any, length: Any, dtype: Any) -> Any:
    """An uninitialised array of constant length on the call stack. It must not outlive its function."""
    kind = types.Array(dtype.dtype, 1, "C")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        data = cgutils.alloca_once(builder, context.get_data_type(kind.dtype), size=length.literal_value)
        return _vector(context, builder, kind, data, args[0])

    return kind(length, dtype), emit


@primitive
def column(_: Any, block: Any, lane: Any) -> Any:
    """``block[:, lane]``, in a form that compiles far faster than a slice."""
    kind = types.Array(block.dtype, 1, "A")

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        array = context.make_array(block)(context, builder, args[0])
        length, stride = builder.extract_value(array.shape, 0), builder.extract_value(array.strides, 0)
        return _vector(context, builder, kind, builder.gep(array.data, [args[1]]), length, stride)

    return kind(block, types.int64), emit


@primitive
def lane_range(_: Any, lows: Any, highs: Any, mask: Any) -> Any:
    """The least of ``lows`` and the greatest of ``highs`` in some lanes. Their length is 16 or 32."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        def extreme(values: Any, worst: float, better: Any) -> Any:
            array, halves = context.make_array(lows)(context, builder, values), []
            for start in (INT(0), builder.sub(array.nitems, INT(16))):
                bits = builder.trunc(builder.lshr(args[2], start), ir.IntType(16))
                used = builder.bitcast(bits, ir.VectorType(_TRUE.type, 16))
                found = vectors.load(builder, array.data, start, 16)
                halves.append(builder.select(used, found, found.type([worst] * 16)))
            return vectors.reduce(builder, better(builder, *halves), partial(better, builder))

        extremes = [extreme(args[0], math.inf, vectors.smaller), extreme(args[1], -math.inf, vectors.larger)]
        return context.make_tuple(builder, signature.return_type, extremes)

    return types.UniTuple(types.float64, 2)(lows, highs, types.int64), emit


@primitive
def prefetch(_: Any, array: Any, index: Any) -> Any:
    """Start loading ``array.flat[index]`` into the cache. Any index is harmless."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        small = ir.IntType(32)
        shape = ir.FunctionType(ir.VoidType(), [cgutils.voidptr_t, small, small, small])
        fetch = cgutils.get_or_insert_function(builder.module, shape, "llvm.prefetch.p0")
        builder.call(fetch, [builder.bitcast(cell, cgutils.voidptr_t), small(0), small(3), small(1)])
        return context.get_dummy_value()

    return types.void(array, types.int64), emit


@primitive
def swap_if(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Atomically set ``array[index] = value`` if it still holds ``expected``; say whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return builder.extract_value(builder.cmpxchg(cell, args[2], args[3], "acq_rel", "monotonic"), 1)

    return types.boolean(array, types.int64, array.dtype, array.dtype), emit
