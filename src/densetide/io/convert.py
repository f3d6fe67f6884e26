"""From raw cells to checked rows: the one place where every source is judged."""

from functools import partial

import numpy as np

from densetide.io.arrays import allocate, is_text, whole
from densetide.io.cells import Cells, Faults, Habits
from densetide.io.chunk import Chunk
from densetide.io.ids import read_id_cells
from densetide.io.numbers import learn_decimal, read_numbers
from densetide.io.rows import Dialect, Layout, Rows
from densetide.io.times import is_placeholder, read_times
from densetide.io.totals import find_totals

_DELETES = {"insert": 0, "update": 0, "upsert": 0, "delete": 1, "i": 0, "u": 0, "d": 1}
_TOTAL = (
    "this row is a total or an average of the rows above it: delete it, or if it is data, move it to the top"
)


def first_habits(dialect: Dialect) -> Habits:
    return Habits(dialect.decimal, dialect.decimal is not None, dialect.dates)


def convert(chunk: Chunk, layout: Layout, habits: Habits) -> tuple[Rows, Faults]:
    """Every row of the chunk, and whole messages for the bad ones, whose values mean nothing."""
    faults = Faults({row: f": {problem}" for row, problem in chunk.broken.items()})
    columns = chunk.as_text() if chunk.as_text and habits.decimal == "comma" else chunk.columns
    cells = {name: Cells(name, whole(column), faults) for name, column in columns.items()}
    rows = Rows(allocate((len(chunk), len(layout.columns)), np.float64), where=chunk.where)

    kept = np.ones(len(chunk), bool)
    if layout.op is not None:
        rows.ops = _read_ops(cells[layout.op]) if layout.op not in chunk.absent else ~kept
        kept = ~rows.ops
    for problem in chunk.absent.values():
        for row in np.flatnonzero(kept).tolist():
            faults.messages.setdefault(row, f": {problem}")
    if habits.decimal is None:
        spelled = [name for name in (*layout.columns, layout.weight, layout.time) if name is not None]
        learn_decimal([cells[name].text() for name in spelled if is_text(cells[name].array.type)], habits)

    for axis, name in enumerate(layout.columns):
        rows.coordinates[:, axis] = read_numbers(cells[name], habits)
    if habits.decimal is None and chunk.as_text and (np.modf(rows.coordinates)[0] > 0).any():
        habits.decimal = "point"
    if layout.id is not None:
        rows.ids = read_id_cells(cells[layout.id])
    if layout.columns:
        for row in find_totals(rows.coordinates, habits, partial(_labels, chunk, rows)):
            if kept[row]:
                faults.messages[row] = f": {_TOTAL}"
    if layout.weight is not None:
        weights = read_numbers(cells[layout.weight], habits)
        cells[layout.weight].blame(np.flatnonzero(kept & ~(weights >= 0)), "is not a weight of 0 or more")
        rows.weights = np.where(weights >= 0, weights, 0.0)
    if layout.time is not None:
        rows.times = read_times(cells[layout.time], habits)
        cells[layout.time].blame(np.flatnonzero(kept & np.isnan(rows.times)), "is not a time")
        if (far := is_placeholder(rows.times)).any():
            problem = "is a placeholder, not a time: give the row its real time, or remove it"
            cells[layout.time].blame(np.flatnonzero(kept & far), problem)
            rows.times[far] = np.datetime64("NaT")
    faults.messages = {row: chunk.where(row) + faults.messages[row] for row in sorted(faults.messages)}
    return rows, faults


def _labels(chunk: Chunk, rows: Rows, row: int) -> list[str]:
    return chunk.row_text(row) or ([] if rows.ids is None else [str(rows.ids[row])])


def _read_ops(cells: Cells) -> np.ndarray:
    codes = cells.parse(cells.text(), lambda cell: _DELETES.get(cell.lower(), -1), np.int8, -1)
    cells.blame(np.flatnonzero(codes < 0), "is not insert, update, upsert or delete (or I, U, D)")
    return codes == 1
