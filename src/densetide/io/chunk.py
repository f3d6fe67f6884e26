"""What every format hands to the converter."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field
from typing import Any

import pyarrow as pa

from densetide.io.rows import Where


@dataclass
class Chunk:
    """The raw cells of some data rows, keyed by the names that the user gave."""

    columns: dict[str, pa.Array]
    where: Where
    #: Rows that could not be split into cells, and why. They keep their place, as empty cells.
    broken: dict[int, str] = field(default_factory=dict)
    #: Columns that no row has had so far, and the message that says so.
    absent: dict[str, str] = field(default_factory=dict)
    position: dict[str, Any] = field(default_factory=dict)
    #: Set when numbers were parsed on the bet that the decimal mark is a point; reads them again as text.
    as_text: Callable[[], dict[str, pa.Array]] | None = None
    #: All the text of a row, with the columns that are not used, where the format has it at hand.
    row_text: Callable[[int], list[str]] = lambda row: []

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def after(self, count: int) -> "Chunk":
        """A table's chunk without its first rows."""
        columns = {name: column[count:] for name, column in self.columns.items()}
        where, row_text = self.where, self.row_text
        return Chunk(
            columns,
            lambda row: where(row + count),
            position=self.position,
            row_text=lambda row: row_text(row + count),
        )


def empty_chunk(names: Sequence[str]) -> Chunk:
    return Chunk({name: pa.nulls(0, pa.large_string()) for name in names}, str)


def locate(source: str, unit: str, numbers: Any) -> Where:
    """Name row ``i`` as, say, ``a.csv, line 12``. It holds the numbers and none of the data."""
    return lambda row: f"{source}, {unit} {numbers[row]}"
