"""Reading a file or a pipe as a stream, where a bad row is left out."""

from collections.abc import Generator
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from densetide.io.cells import Faults
from densetide.io.convert import convert, first_habits
from densetide.io.formats import chunks
from densetide.io.ids import narrow_ids
from densetide.io.reader import refuse
from densetide.io.rows import Block, Dialect, Layout, Rows
from densetide.io.source import Source

_DEFAULT = Dialect()


def follow_rows(
    source: str,
    layout: Layout,
    dialect: Dialect = _DEFAULT,
    resume: dict[str, Any] | None = None,
    *,
    resumable: bool = True,
    known_habits: dict[str, Any] | None = None,
) -> Generator[Block, None, None]:
    """Blocks of a file or a pipe, in bounded memory. ``resume`` is the position of an earlier block.

    Without ``resumable``, positions cost nothing and cannot be resumed from. ``known_habits`` are those of
    the file before this one in its folder.
    """
    opened = Source(str(source), dialect, following=True, resumable=resumable)
    position = dict(resume) if resume and not opened.is_pipe else {}
    habits, count, started = None, 0, False
    for chunk in chunks(opened, layout, position):
        if habits is None:  # only now is it known whether the position is of this file
            habits, count = first_habits(dialect), position.get("rows", 0)
            for name, value in position.get("habits", known_habits or {}).items():
                setattr(habits, name, getattr(habits, name) or value)
            started = bool(position)
        rows, faults = convert(chunk, layout, habits)
        if not started and len(chunk):  # a wrong or missing option would spoil every row to come
            if faults.unsettled:
                raise ValueError(faults.messages[min(faults.unsettled)])
            if chunk.absent and not opened.is_pipe and not chunk.broken:
                refuse(faults)
        started |= len(faults.messages) < len(chunk)
        block = block_of(rows, faults, count)
        count += len(chunk)
        block.position = {**chunk.position, "rows": count, "habits": asdict(habits)}
        yield block


def first_number(block: Block) -> int:
    """How many rows, good or bad, come before the block in the count that its ``numbers`` use."""
    count = len(block.rows) + len(block.problems)
    return int(block.position.get("rows", count) - count)


def without_first(block: Block, count: int) -> Block:
    """The block without its first rows, good or bad."""
    if count <= 0:
        return block
    good = int(np.searchsorted(block.numbers, first_number(block) + count))
    rows = block.rows.take(slice(good, None))
    return Block(rows, block.problems[count - good :], block.numbers[good:], block.position)


def block_of(rows: Rows, faults: Faults, first: int) -> Block:
    kept = np.arange(len(rows), dtype=np.int64)
    if faults.messages:
        kept = np.delete(kept, list(faults.messages))
        rows = rows.take(kept)
        if isinstance(rows.ids, pa.Array):  # it may have been text only because of a bad row
            rows.ids = narrow_ids(rows.ids)
    return Block(rows, list(faults.messages.values()), kept + first, {})
