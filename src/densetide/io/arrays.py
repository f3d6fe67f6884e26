"""Between Arrow and NumPy through buffers, because PyArrow's own conversions import pandas (0.5 s)."""

import math
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc


def whole(column: pa.Array | pa.ChunkedArray) -> pa.Array:
    """One plain array, however the column was cut or encoded."""
    if isinstance(column, pa.ChunkedArray):
        if column.num_chunks > 1:
            column = pa.concat_arrays(column.chunks)
        else:
            column = column.chunk(0) if column.num_chunks else pa.nulls(0, column.type)
    return column.dictionary_decode() if pa.types.is_dictionary(column.type) else column


def allocate(shape: tuple[int, ...], dtype: Any) -> np.ndarray:
    """Like ``np.empty``, but it reuses the pages that the parser has just freed."""
    size = math.prod(shape)
    return np.frombuffer(pa.allocate_buffer(size * np.dtype(dtype).itemsize), dtype, size).reshape(shape)


def flags(array: pa.Array) -> np.ndarray:
    """A boolean array; null is False."""
    return to_numpy(array.cast(pa.uint8()), np.uint8, 0).view(bool)


def to_numpy(array: pa.Array, dtype: Any, null: Any = 0) -> np.ndarray:
    """The values of a fixed-width array, which may share its memory."""
    if not len(array):
        return np.empty(0, dtype)
    values = np.frombuffer(array.buffers()[1], dtype, len(array) + array.offset)[array.offset :]
    return np.where(flags(array.is_null()), null, values) if array.null_count else values


def from_bytes(cells: Sequence[bytes]) -> pa.Array:
    offsets = np.zeros(len(cells) + 1, np.int64)
    np.cumsum(np.fromiter(map(len, cells), np.int64, len(cells)), out=offsets[1:])
    buffers = [None, pa.py_buffer(offsets), pa.py_buffer(b"".join(cells))]
    return pa.Array.from_buffers(pa.large_binary(), len(cells), buffers)


def from_texts(cells: Sequence[str]) -> pa.Array:
    return from_bytes([cell.encode(errors="replace") for cell in cells]).cast(pa.large_string())


def literal(text: str) -> pa.Scalar:
    return from_texts([text])[0]


def text_buffers(text: pa.Array) -> tuple[np.ndarray, np.ndarray]:
    """The offsets and bytes of a ``large_string`` array that is not empty."""
    _, offsets, data = text.buffers()
    bounds = np.frombuffer(offsets, np.int64, text.offset + len(text) + 1)[text.offset :]
    return bounds, np.frombuffer(data or b"", np.uint8)


def matches(text: pa.Array, pattern: str) -> np.ndarray:
    return flags(pc.match_substring_regex(text, pattern))


def is_text(kind: pa.DataType) -> bool:
    strings = (pa.string(), pa.large_string(), pa.string_view())
    return kind in (*strings, pa.binary(), pa.large_binary(), pa.binary_view())


def is_time(kind: pa.DataType) -> bool:
    return bool(pa.types.is_timestamp(kind) or pa.types.is_date(kind))


def time_unit(kind: pa.DataType) -> str:
    """What a date or a timestamp counts, as NumPy spells it."""
    return str(getattr(kind, "unit", "D" if kind == pa.date32() else "ms"))


def try_cast(array: pa.Array, kind: pa.DataType) -> pa.Array | None:
    """The cast, or None if any value refuses it."""
    try:
        array[:16].cast(kind)  # Arrow builds an error for every bad value, which is slow
        return array.cast(kind)
    except (pa.ArrowInvalid, pa.ArrowNotImplementedError):
        return None
