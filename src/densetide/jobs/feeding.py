"""From a source's blocks to the calls that the stream engine gets, and its answers to tables."""

from collections.abc import Iterator
from dataclasses import dataclass, replace
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from densetide.core.events import Events
from densetide.core.ids import read_ids
from densetide.core.table import to_arrow_array
from densetide.io import Block, Rows
from densetide.io.follow import first_number
from densetide.io.rows import join_rows
from densetide.stream.engine import Labelled, StreamEngine

_ROWS_PER_CALL, _CELLS_PER_CALL = 100_000, 4_000_000


@dataclass
class Numbered:
    """Rows, and the place of each in the whole stream."""

    rows: Rows
    numbers: np.ndarray

    @property
    def complete(self) -> np.ndarray:
        """Which rows have every coordinate."""
        return ~np.isnan(self.rows.coordinates @ np.ones(self.rows.coordinates.shape[1]))

    def take(self, which: np.ndarray | slice) -> "Numbered":
        """The rows forget their lines, or a long stream would keep every block that they came through."""
        return Numbered(replace(self.rows.take(which), where=str), self.numbers[which])


class Screened(NamedTuple):
    good: Numbered
    problems: dict[int, str]  # by the row's number, in order
    read: Numbered  # the rows that could be read, which know their lines

    @property
    def trailing(self) -> list[str]:
        """The problems after the last good row."""
        last_good = self.good.numbers[-1] if len(self.good.numbers) else -1
        return [problem for number, problem in self.problems.items() if number > last_good]


def screen(block: Block, engine: StreamEngine, seen: int) -> Screened:
    """Number a block's rows, after so many seen, and leave out those that the metric cannot take."""
    found = Numbered(block.rows, block.numbers + (seen - first_number(block)))
    problems: dict[int, str] = {}
    if block.problems:
        unread = np.delete(np.arange(len(block.rows) + len(block.problems)), found.numbers - seen) + seen
        problems = dict(zip(unread.tolist(), block.problems, strict=True))
    complete = np.flatnonzero(found.complete)
    values = block.rows.coordinates if len(complete) == len(block.rows) else block.rows.coordinates[complete]
    faults = {
        int(complete[fault.row]): fault.problem for fault in engine.space.faults(values, engine.columns)
    }
    if faults:
        problems |= {
            int(found.numbers[row]): f"{block.rows.where(row)}: {why}" for row, why in faults.items()
        }
    good = found.take(np.delete(np.arange(len(block.rows)), list(faults))) if faults else found
    return Screened(good, dict(sorted(problems.items())), found)


class Regrouper:
    """Cuts a file into calls by its count of rows, so that labels do not depend on how it was saved."""

    def __init__(self) -> None:
        self._held: list[Numbered] = []

    def add(self, piece: Numbered) -> Iterator[Numbered]:
        self._held.append(piece)
        size = min(_ROWS_PER_CALL, max(_CELLS_PER_CALL // piece.rows.coordinates.shape[1], 1))
        if sum(len(each.rows) for each in self._held) >= size:
            for whole in self.drain():
                cut = len(whole.rows) // size * size
                self._held = [whole.take(slice(cut, None))]
                yield from (whole.take(slice(start, start + size)) for start in range(0, cut, size))

    def drain(self) -> list[Numbered]:
        held, self._held = [each for each in self._held if len(each.rows)], []
        if len(held) < 2:
            return held
        return [
            Numbered(join_rows([each.rows for each in held]), np.concatenate([each.numbers for each in held]))
        ]


def label_schema(has_ids: bool) -> pa.Schema:
    """Ids are text, because a stream may bring a ``007`` after any number of integers."""
    return pa.schema(
        {"id": pa.large_string() if has_ids else pa.int64(), "cluster": pa.int64(), "score": pa.float64()}
    )


def label_table(piece: Numbered, result: Labelled) -> pa.Table:
    """A row with an empty coordinate gets an empty cluster and score."""
    given, complete = piece.rows.ids, piece.complete
    ids = to_arrow_array(piece.numbers) if given is None else read_ids(given).as_text().to_arrow()
    columns = [to_arrow_array(result.labels), to_arrow_array(np.round(result.scores, 6))]
    if not complete.all():
        columns = [column.take(pa.array(np.cumsum(complete) - 1, mask=~complete)) for column in columns]
    return pa.Table.from_arrays([ids, *columns], schema=label_schema(given is not None))


def event_table(events: Events, row: int) -> pa.Table:
    table = events.to_arrow()
    table = table.set_column(3, "size", table["size"].cast(pa.float64()))
    return table.append_column("row", to_arrow_array(np.full(len(events), row)))
