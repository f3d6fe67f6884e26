"""What the reader is told, and what it returns."""

import codecs
from collections.abc import Callable, Sequence
from dataclasses import dataclass
from typing import Any, TypeAlias

import numpy as np
import pyarrow as pa

from densetide.core.table import to_arrow_array
from densetide.io.arrays import allocate

Ids: TypeAlias = np.ndarray | pa.LargeStringArray
Where = Callable[[int], str]


@dataclass(frozen=True)
class Layout:
    """The columns that the user named."""

    columns: tuple[str, ...]
    id: str | None = None
    weight: str | None = None
    time: str | None = None
    op: str | None = None

    @property
    def names(self) -> list[str]:
        """Every named column, once."""
        named = (*self.columns, self.id, self.weight, self.time, self.op)
        return list(dict.fromkeys(name for name in named if name is not None))

    @property
    def numeric(self) -> list[str]:
        """The columns that are only ever read as numbers."""
        others = (self.id, self.time, self.op)
        return [name for name in self.names if name not in others]


@dataclass(frozen=True)
class Dialect:
    """The options that settle what a file leaves open."""

    encoding: str = "utf-8"
    decimal: str | None = None
    dates: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    format: str | None = None

    def __post_init__(self) -> None:
        for option, choices in (
            ("decimal", ("point", "comma")),
            ("dates", ("dmy", "mdy")),
            ("format", ("csv", "jsonl", "parquet", "xlsx")),
        ):
            if getattr(self, option) not in (None, *choices):
                raise ValueError(f"--{option} takes {' or '.join(choices)}, not {getattr(self, option)!r}")
        try:
            "".encode(self.encoding)
        except (LookupError, UnicodeError):
            raise ValueError(f"--encoding {self.encoding!r} is unknown; try cp1252 or utf-16") from None
        if self.delimiter in ("tab", "\\t"):
            object.__setattr__(self, "delimiter", "\t")
        mark = self.delimiter
        if mark is not None and (len(mark) != 1 or not mark.isascii() or mark in '"\r\n\0'):
            raise ValueError(f"--delimiter takes one ASCII character or the word tab, not {mark!r}")

    @property
    def is_utf8(self) -> bool:
        return codecs.lookup(self.encoding).name in ("utf-8", "utf-8-sig")


@dataclass
class Rows:
    """Checked rows. An empty coordinate is NaN. A delete row may have weight 0 and no time (NaN, NaT)."""

    coordinates: np.ndarray
    ids: Ids | None = None
    weights: np.ndarray | None = None
    times: np.ndarray | None = None
    ops: np.ndarray | None = None
    where: Where = "row {}".format
    unended: tuple[int, ...] = ()  # the rows that end their files with no newline

    def __len__(self) -> int:
        return len(self.coordinates)

    def take(self, indices: Any) -> "Rows":
        """The rows picked by positions, a mask or a slice. They remember where they came from."""
        picked, where = np.arange(len(self))[indices], self.where

        def pick(values: Any) -> Any:
            if isinstance(values, pa.Array):
                return values.take(to_arrow_array(picked))
            return None if values is None else values[indices if isinstance(indices, slice) else picked]

        fields = (self.coordinates, self.ids, self.weights, self.times, self.ops)
        coordinates, ids, weights, times, ops = map(pick, fields)
        return Rows(coordinates, ids, weights, times, ops, lambda row: where(int(picked[row])))


@dataclass
class Block:
    """A piece of a stream: its good rows, its bad ones, and how to continue after it."""

    rows: Rows
    problems: list[str]
    numbers: np.ndarray
    position: dict[str, Any]
    stalled: str | None = None  # why rows may be waiting that cannot be fetched now


def join_rows(parts: Sequence[Rows]) -> Rows:
    """The parts, of which there is at least one, end to end."""
    parts = [part for part in parts if len(part)] or parts[:1]
    starts = np.cumsum([0, *map(len, parts)])
    wheres = [part.where for part in parts]

    def where(row: int) -> str:
        part = int(np.searchsorted(starts, row, side="right")) - 1
        return wheres[part](int(row - starts[part]))

    def joined(field: str, join: Callable[[list[Any]], Any] = _concatenate) -> Any:
        values = [getattr(part, field) for part in parts]
        return None if values[0] is None else join(values)

    times = joined("times", lambda values: _join_times(values, wheres))
    unended = tuple(
        int(start) + row for start, part in zip(starts, parts, strict=False) for row in part.unended
    )
    return Rows(
        joined("coordinates"),
        joined("ids", _join_ids),
        joined("weights"),
        times,
        joined("ops"),
        where,
        unended,
    )


def _join_ids(parts: list[Ids]) -> Ids:
    if all(isinstance(part, np.ndarray) for part in parts):
        return _concatenate(parts)
    arrays = [to_arrow_array(part) if isinstance(part, np.ndarray) else part for part in parts]
    return pa.concat_arrays([array.cast(pa.large_string()) for array in arrays])


def _join_times(parts: list[np.ndarray], wheres: list[Where]) -> np.ndarray:
    if len({part.dtype for part in parts}) > 1:
        for index, part in enumerate(parts):
            if part.dtype.kind == "f":
                if len(given := np.flatnonzero(~np.isnan(part))):
                    place = wheres[index](int(given[0]))
                    raise ValueError(f"{place}: the time is a plain number, but other rows hold dates")
                parts[index] = np.full(len(part), "NaT", "datetime64[us]")
    return _concatenate(parts)


def _concatenate(parts: list[np.ndarray]) -> np.ndarray:
    return np.concatenate(parts, out=allocate((sum(map(len, parts)), *parts[0].shape[1:]), parts[0].dtype))
