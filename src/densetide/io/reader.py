"""The ways to read: all at once, where a bad row is an error, or as a stream, where it is left out."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import asdict
from typing import Any

import numpy as np
import pyarrow as pa

from densetide.io.cells import Faults, Habits
from densetide.io.chunk import Chunk, empty_chunk
from densetide.io.convert import convert, first_habits
from densetide.io.delimited import CsvParser, NoHeaderError, find_header
from densetide.io.formats import chunks, format_of
from densetide.io.header import MissingColumnsError
from densetide.io.ids import narrow_ids
from densetide.io.jsonl import JsonParser
from densetide.io.lines import Lines
from densetide.io.quoting import Quoting
from densetide.io.rows import Block, Dialect, Ids, Layout, Rows, Where, join_rows
from densetide.io.source import Source
from densetide.io.tables import arrow_chunks
from densetide.io.text import parse_runs

_DEFAULT = Dialect()


def read_rows(paths: Sequence[str], layout: Layout, dialect: Dialect = _DEFAULT) -> Rows:
    """All rows of these files, in order. ``-`` is standard input."""
    sources = [Source(str(path), dialect) for path in paths]
    return _gather((chunks(source, layout, {}) for source in sources), layout, dialect)


def rows_from_arrow(table: pa.Table, layout: Layout, dialect: Dialect = _DEFAULT, *, source: str) -> Rows:
    """The rows of a table that is already in memory. Messages call it ``source``."""
    return _gather([arrow_chunks(table, layout, source)], layout, dialect)


def read_ids(path: str, id_column: str, dialect: Dialect = _DEFAULT) -> Ids:
    """The ids in a table that has this column, or in a bare list of one id a line."""
    source, layout = Source(str(path), dialect), Layout((), id_column)
    form = format_of(source)
    found = chunks(source, layout, {}) if form not in (None, "csv") else _listed_ids(source, layout, form)
    ids = _gather([found], layout, dialect).ids
    assert ids is not None
    return ids


def _listed_ids(source: Source, layout: Layout, form: str | None) -> Iterator[Chunk]:
    text = b"".join(source.text()).removeprefix(codecs.BOM_UTF8)
    lines = Lines(text[start : start + (1 << 20)] for start in range(0, len(text), 1 << 20))
    parser: CsvParser | JsonParser | None = None
    if form is None and text.lstrip().startswith(b"{"):
        parser = JsonParser(source.name, layout)
    while parser is None:
        lines.fill()
        try:
            parser = find_header(lines, source.name, layout, source.dialect)
        except NoHeaderError:
            marks = source.dialect.delimiter or ",;\t|"
            first = text.lstrip().partition(b"\n")[0]
            if b"\0" in first or any(len(Quoting(mark).cells(first)) > 1 for mark in marks):
                raise  # a table without the column, not a list
            parser = CsvParser(source.name, layout, Quoting(marks[0]), layout.names, {layout.names[0]: 0})
    return parse_runs(lines, parser, layout, ahead=False)


def _gather(sources: Iterable[Iterable[Chunk]], layout: Layout, dialect: Dialect) -> Rows:
    parts: list[Rows] = []
    for source in sources:
        habits = first_habits(dialect)
        waiting = {}  # chunks that a later row may settle
        for chunk in source:
            rows, faults = convert(chunk, layout, habits)
            if len(faults.unsettled) < len(faults.messages):
                _refuse(faults, list(chunk.absent))
            if faults.unsettled:
                waiting[len(parts)] = chunk
            parts.append(rows)
        for index, chunk in waiting.items():
            parts[index], faults = convert(chunk, layout, habits)
            _refuse(faults)
    return join_rows(parts or [convert(empty_chunk(layout.names), layout, Habits())[0]])


def _refuse(faults: Faults, absent: Sequence[str] = ()) -> None:
    for message in faults.messages.values():
        raise MissingColumnsError(message, absent) if absent else ValueError(message)


def follow_rows(
    source: str, layout: Layout, dialect: Dialect = _DEFAULT, resume: dict[str, Any] | None = None
) -> Iterator[Block]:
    """Blocks of a file or a pipe, in bounded memory. ``resume`` is the position of an earlier block."""
    opened = Source(str(source), dialect, following=True)
    position = dict(resume) if resume and not opened.is_pipe else {}
    habits, count, started = None, 0, False
    for chunk in chunks(opened, layout, position):
        if habits is None:  # only now is it known whether the position is of this file
            habits, count = first_habits(dialect), position.get("rows", 0)
            for name, value in position.get("habits", {}).items():
                setattr(habits, name, getattr(habits, name) or value)
            started = bool(position)
        rows, faults = convert(chunk, layout, habits)
        if not started and len(chunk):  # a wrong or missing option would spoil every row to come
            if faults.unsettled:
                raise ValueError(faults.messages[min(faults.unsettled)])
            if chunk.absent and not opened.is_pipe and not chunk.broken:
                _refuse(faults)
        started |= len(faults.messages) < len(chunk)
        block = _block(rows, faults, count)
        count += len(chunk)
        block.position = {**chunk.position, "rows": count, "habits": asdict(habits)}
        yield block


def rows_from_messages(messages: Sequence[bytes], layout: Layout, dialect: Dialect, where: Where) -> Block:
    """A block from messages that each hold one JSON object. ``numbers`` are positions in ``messages``."""
    texts = [message or b"" for message in messages]
    if not dialect.is_utf8:
        texts = [text.decode(dialect.encoding, "replace").encode() for text in texts]
    chunk = JsonParser("", layout).parse_records(texts, where)
    return _block(*convert(chunk, layout, first_habits(dialect)), 0)


def _block(rows: Rows, faults: Faults, first_number: int) -> Block:
    kept = np.arange(len(rows), dtype=np.int64)
    if faults.messages:
        kept = np.delete(kept, list(faults.messages))
        rows = rows.take(kept)
        if isinstance(rows.ids, pa.Array):  # it may have been text only because of a bad row
            rows.ids = narrow_ids(rows.ids)
    return Block(rows, list(faults.messages.values()), kept + first_number, {})
