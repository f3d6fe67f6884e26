"""Row ids: integers or text. An id is what it reads as, so 7 and "7" are the same id; "007" is another."""

from collections.abc import Sequence, Set
from dataclasses import dataclass
from typing import Any

import numpy as np
import pyarrow as pa

from densetide.core.errors import RowError
from densetide.core.state import require
from densetide.runtime.jit import kernel

_NO_OFFSETS, _NO_TEXT = np.empty(0, np.int64), np.empty(0, np.uint8)


@dataclass(slots=True)
class Ids:
    """A column of ids. Text is kept as Arrow keeps it, and ``keys`` then holds a hash of each."""

    keys: np.ndarray
    offsets: np.ndarray
    text: np.ndarray

    @classmethod
    def of_integers(cls, values: np.ndarray) -> "Ids":
        return cls(values, _NO_OFFSETS, _NO_TEXT)

    @classmethod
    def of_text(cls, offsets: np.ndarray, text: np.ndarray) -> "Ids":
        ids = cls(np.empty(len(offsets) - 1, np.int64), offsets, text)
        _hash_text(ids.keys, offsets, text)
        return ids

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], name: str) -> "Ids":
        values, ends = arrays[name], arrays.get(f"{name}_ends")
        require(values.ndim == 1 and values.dtype == (np.int64 if ends is None else np.uint8), "the ids")
        if ends is None:
            return cls.of_integers(values)
        require(ends.ndim == 1 and ends.dtype == np.int64 and (ends[1:] >= ends[:-1]).all(), "the ids")
        require(ends[0] == 0 and ends[-1] == len(values), "the ids")
        return cls.of_text(ends, values)

    def arrays(self, name: str) -> dict[str, np.ndarray]:
        """These ids as a state holds them."""
        return {name: self.text, f"{name}_ends": self.offsets} if self.is_text else {name: self.keys}

    def __len__(self) -> int:
        return len(self.keys)

    @property
    def is_text(self) -> bool:
        return len(self.offsets) > 0

    def take(self, rows: np.ndarray) -> "Ids":
        if not self.is_text:
            return Ids.of_integers(self.keys[rows])
        starts, offsets = self.offsets[rows], np.zeros(len(rows) + 1, np.int64)
        np.cumsum(self.offsets[1:][rows] - starts, out=offsets[1:])
        taken = Ids(self.keys[rows], offsets, np.empty(offsets[-1], np.uint8))
        _copy_text(self.text, starts, offsets, taken.text)
        return taken

    def followed_by(self, other: "Ids") -> "Ids":
        if not (len(self) and len(other)):
            return other if len(other) else self
        return Ids.joined([self, other])

    @classmethod
    def joined(cls, parts: "Sequence[Ids]") -> "Ids":
        parts = [part for part in parts if len(part)] or parts[:1]
        if len(parts) == 1:
            return parts[0]
        if not any(part.is_text for part in parts):
            return cls.of_integers(np.concatenate([part.keys for part in parts]))
        texts = [part.as_text() for part in parts]
        starts = np.cumsum([0, *(len(each.text) for each in texts)])
        ends = [each.offsets[1:] + start for each, start in zip(texts, starts, strict=False)]
        keys, text = (np.concatenate([getattr(each, name) for each in texts]) for name in ("keys", "text"))
        return cls(keys, np.concatenate([starts[:1], *ends]), text)

    def spell(self, row: int) -> str:
        return repr(self.take(np.array([row])).to_arrow()[0].as_py())

    def as_text(self) -> "Ids":
        return self if self.is_text else _from_strings(self.to_arrow().cast(pa.large_string()))

    def as_integers(self) -> tuple["Ids", np.ndarray]:
        """Text ids as integers, and which of them read as one."""
        values, valid = np.zeros(len(self), np.int64), np.zeros(len(self), np.bool_)
        _parse_integers(self.offsets, self.text, values, valid)
        return Ids.of_integers(values), valid

    def to_arrow(self) -> pa.Array:
        kind, parts = (
            (pa.large_string(), [self.offsets, self.text]) if self.is_text else (pa.int64(), [self.keys])
        )
        return pa.Array.from_buffers(kind, len(self), [None, *map(pa.py_buffer, parts)])

    def to_numpy(self) -> np.ndarray:
        return self.to_arrow().to_numpy(zero_copy_only=False) if self.is_text else self.keys


def read_ids(ids: Any, name: str = "ids") -> Ids:
    """Check what a user gave as ids: a sequence, array or column of integers or of strings."""
    if isinstance(ids, Ids):
        return ids
    if isinstance(ids, str | int | np.integer):
        ids = [ids]
    elif isinstance(ids, Set) or not hasattr(ids, "__len__"):
        ids = list(ids)
    if isinstance(ids, list | tuple | range) and (len(ids) == 0 or type(ids[0]) is int):
        plain = np.array(ids)
        ids = plain if plain.dtype.kind == "i" or not len(ids) else ids
    if isinstance(ids, np.ndarray):
        if ids.ndim != 1:
            raise ValueError(f"{name} must be one column, not an array of shape {ids.shape}")
        if ids.dtype.kind == "i" or not len(ids):
            return Ids.of_integers(ids.astype(np.int64))
    return _from_arrow(_to_arrow(ids, name), name)


def _to_arrow(ids: Any, name: str) -> pa.Array:
    try:
        column = (
            pa.chunked_array(ids)
            if hasattr(ids, "to_arrow")
            else pa.array(ids)
            if not isinstance(ids, pa.Array | pa.ChunkedArray)
            else ids
        )
    except OverflowError:  # integers beyond 64 bits
        column = pa.array([None if value is None else str(value) for value in ids])
    except (pa.ArrowInvalid, pa.ArrowTypeError) as error:
        raise TypeError(f"{name} must be all integers or all strings: {error}") from None
    return column.combine_chunks() if isinstance(column, pa.ChunkedArray) else column


def _from_arrow(column: pa.Array, name: str) -> Ids:
    if column.null_count:
        raise RowError(column.is_null().index(True).as_py(), f"the value in {name} is missing")
    if pa.types.is_dictionary(column.type):
        column = column.cast(column.type.value_type)
    if not len(column):
        return Ids.of_integers(np.empty(0, np.int64))
    if pa.types.is_integer(column.type):
        values = np.from_dlpack(column)  # ``to_numpy`` would import pandas
        if values.max() < 2**63:
            return Ids.of_integers(values.astype(np.int64))
    elif column.type not in (pa.string(), pa.large_string(), pa.string_view()):
        raise TypeError(f"{name} must be integers or strings, but row 0 is {column[0].as_py()!r}")
    return _from_strings(column if column.type == pa.large_string() else column.cast(pa.large_string()))


def _from_strings(column: pa.LargeStringArray) -> Ids:
    _, ends, text = column.buffers()
    offsets = np.frombuffer(ends, np.int64, len(column) + 1, 8 * column.offset)
    return Ids.of_text(
        offsets - offsets[0], np.frombuffer(text or b"", np.uint8)[offsets[0] : offsets[-1]].copy()
    )


@kernel
def _hash_text(keys: np.ndarray, offsets: np.ndarray, text: np.ndarray) -> None:
    """FNV-1a."""
    for row in range(len(keys)):
        key = np.uint64(0xCBF29CE484222325)
        for at in range(offsets[row], offsets[row + 1]):
            key = (key ^ np.uint64(text[at])) * np.uint64(0x100000001B3)
        keys[row] = key


@kernel
def _copy_text(text: np.ndarray, starts: np.ndarray, offsets: np.ndarray, copy: np.ndarray) -> None:
    for row in range(len(starts)):
        for at in range(offsets[row + 1] - offsets[row]):
            copy[offsets[row] + at] = text[starts[row] + at]


@kernel
def _parse_integers(offsets: np.ndarray, text: np.ndarray, values: np.ndarray, valid: np.ndarray) -> None:
    """Only an integer's usual spelling counts: no plus sign, no leading zero, within 64 bits."""
    for row in range(len(values)):
        start, stop = offsets[row], offsets[row + 1]
        negative = stop > start and text[start] == 45
        start += negative
        if 0 < stop - start <= 19 and (text[start] != 48 or (stop - start == 1 and not negative)):
            value, digits = 0, True
            for at in range(start, stop):
                digits &= 48 <= text[at] <= 57
                value = 10 * value + (48 - text[at] if negative else text[at] - 48)
            values[row], valid[row] = value, digits and (value < 0) == negative
