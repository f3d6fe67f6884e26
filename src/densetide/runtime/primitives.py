"""Machine operations that Numba has no name for. They can be called from kernels only.

A *mask* is an integer with one bit for each *lane* (position) of a block.
"""

from typing import Any

from llvmlite import ir
from numba import types
from numba.core import cgutils
from numba.core.imputils import RefType, iternext_impl
from numba.extending import lower_builtin, models, register_model
from numba.np.arrayobj import populate_array

from densetide.runtime.jit import primitive

_INT = ir.IntType(64)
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
        super().__init__(manager, kind, _INT.as_pointer())


@lower_builtin("iternext", _Lanes)
@iternext_impl(RefType.UNTRACKED)
def _next_lane(context: Any, builder: Any, signature: Any, args: Any, result: Any) -> None:
    left = builder.load(args[0])
    result.set_valid(builder.icmp_unsigned("!=", left, _INT(0)))
    result.yield_(builder.cttz(left, _TRUE))
    builder.store(builder.and_(left, builder.sub(left, _INT(1))), args[0])


@primitive
def lanes(_: Any, mask: Any) -> Any:
    """Iterate over the lanes of a mask, lowest first."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        return cgutils.alloca_once_value(builder, args[0])

    return _Lanes()(types.int64), emit


def _vector(context: Any, builder: Any, kind: Any, data: Any, length: Any, stride: Any = None) -> Any:
    array = context.make_array(kind)(context, builder)
    size = _INT(kind.dtype.bitwidth // 8)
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
def swap_if(_: Any, array: Any, index: Any, expected: Any, value: Any) -> Any:
    """Atomically set ``array[index] = value`` if it still holds ``expected``; say whether it did."""

    def emit(context: Any, builder: Any, signature: Any, args: Any) -> Any:
        cell = builder.gep(context.make_array(array)(context, builder, args[0]).data, [args[1]])
        return builder.extract_value(builder.cmpxchg(cell, args[2], args[3], "acq_rel", "monotonic"), 1)

    return types.boolean(array, types.int64, array.dtype, array.dtype), emit
