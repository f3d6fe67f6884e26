"""One column on its way to being checked, and what a source has shown about how it writes."""

from collections.abc import Callable, Iterable
from dataclasses import dataclass, field
from typing import Any

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densetide.io.arrays import from_texts, is_time, literal, time_unit, to_numpy, try_cast

#: Spellings of "no value", in lower case. They never apply to ids.
MISSING = frozenset(["", "na", "n/a", "#n/a", "<na>", "nan", "nat", "null", "none", "\\n", "-"])
#: PostgreSQL counts microseconds from 2000. Its driver adds the 30 years to infinity too, which wraps around.
_POSTGRES_INFINITIES = {946_684_800_000_000 - 2**63 - 1: "infinity", 946_684_800_000_000 - 2**63: "-infinity"}


class UnsettledError(ValueError):
    """A value has two readings, and nothing in its source has chosen between them yet."""


@dataclass
class Habits:
    """The first value that can be read only one way fixes these for the rest of its source."""

    decimal: str | None = None
    grouped: bool = False  # thousands are known to be marked
    dates: str | None = None
    clock: str | None = None  # times are "numbers" or "dates"
    # The rows so far, by which a row of totals is known: their count, and each column's sum and range.
    summed: int = 0
    sums: list[float] = field(default_factory=list)
    lows: list[float] = field(default_factory=list)
    highs: list[float] = field(default_factory=list)


@dataclass
class Faults:
    """The first fault of each bad row."""

    messages: dict[int, str] = field(default_factory=dict)
    unsettled: set[int] = field(default_factory=set)


@dataclass
class Cells:
    name: str
    array: pa.Array
    faults: Faults

    def blame(self, rows: Iterable[int], problem: str | ValueError) -> None:
        for row in map(int, rows):
            if row not in self.faults.messages:
                self.faults.messages[row] = f", column {self.name!r}: {self._show(row)} {problem}"
                if isinstance(problem, UnsettledError):
                    self.faults.unsettled.add(row)

    def _show(self, row: int) -> str:
        cell = self.array[row]
        try:
            value = _spell_time(cell) if is_time(cell.type) and cell.is_valid else cell.as_py()
        except (ValueError, OverflowError):
            return "the value"
        if isinstance(value, bytes):
            value = value.decode(errors="replace")
        return "an empty cell" if value in (None, "") else repr(str(value)[:60])

    def text(self) -> pa.Array:
        """The cells as ``large_string``, with null as empty."""
        text = try_cast(self.array, pa.large_string())
        if text is None:
            raw = try_cast(self.array, pa.large_binary())
            if raw is None:
                self.blame(range(len(self.array)), f"has the type {self.array.type}, which does not fit here")
                return from_texts([""] * len(self.array))
            cells = [cell or b"" for cell in raw.to_pylist()]
            decoded = [cell.decode(errors="replace") for cell in cells]
            bad = [row for row, cell in enumerate(cells) if decoded[row].encode() != cell]
            self.blame(bad, "is not UTF-8: give --encoding, such as cp1252")
            return from_texts(decoded)
        return pc.coalesce(text, literal("")) if text.null_count else text

    def parse(self, text: pa.Array, parse: Callable[[str], Any], dtype: Any, empty: Any) -> np.ndarray:
        """Read each distinct value in Python, and blame the rows of those that ``parse`` refuses."""
        encoded = text.dictionary_encode()
        codes = to_numpy(encoded.indices, np.int32)
        values = np.full(len(encoded.dictionary), empty, dtype)
        errors: dict[int, ValueError] = {}
        for code, cell in enumerate(encoded.dictionary.to_pylist()):
            if (cell := cell.strip()).lower() not in MISSING:
                try:
                    values[code] = parse(cell)
                except ValueError as error:
                    errors[code] = error.with_traceback(None)
        if errors:
            for row in np.flatnonzero(np.isin(codes, list(errors))).tolist():
                self.blame([row], errors[codes[row]])
        return values[codes]


def _spell_time(cell: pa.Scalar) -> str:
    """Python's own dates end with the year 9999. Databases store infinity as the largest integer."""
    if abs(cell.value) >= 2 ** (cell.type.bit_width - 1) - 1:
        return "infinity" if cell.value > 0 else "-infinity"
    if cell.value in _POSTGRES_INFINITIES:
        return _POSTGRES_INFINITIES[cell.value]
    return str(np.array(cell.value, f"datetime64[{time_unit(cell.type)}]"))
