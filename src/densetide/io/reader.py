"""Reading whole files, where a bad row is an error."""

import codecs
from collections.abc import Iterable, Iterator, Sequence
from dataclasses import replace

import pyarrow as pa

from densetide.io.cells import Faults, Habits
from densetide.io.chunk import Chunk, empty_chunk
from densetide.io.convert import convert, first_habits
from densetide.io.delimited import CsvParser, NoHeaderError, find_header
from densetide.io.formats import chunks, format_of
from densetide.io.header import MissingColumnsError
from densetide.io.jsonl import JsonParser
from densetide.io.lines import Lines
from densetide.io.quoting import Quoting
from densetide.io.rows import Dialect, Ids, Layout, Rows, join_rows
from densetide.io.source import RepeatableSource, Source
from densetide.io.tables import arrow_chunks
from densetide.io.text import parse_runs

_DEFAULT = Dialect()


def read_rows(paths: Sequence[str], layout: Layout, dialect: Dialect = _DEFAULT) -> Rows:
    """All rows of these files, in order. ``-`` is standard input."""
    sources = [Source(str(path), dialect) for path in paths]
    return _gather((chunks(source, layout, {}) for source in sources), layout, dialect)


def read_rows_with_optional_id(path: str, layout: Layout, dialect: Dialect = _DEFAULT) -> Rows:
    """All rows of a file. They have no ids if it lacks that column."""
    source = RepeatableSource(path, dialect)
    try:
        return _gather([chunks(source, layout, {})], layout, dialect)
    except MissingColumnsError as error:
        if layout.id not in error.missing:
            raise
    layout = replace(layout, id=None)
    return _gather([chunks(source, layout, {})], layout, dialect)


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
                refuse(faults, list(chunk.absent))
            if faults.unsettled:
                waiting[len(parts)] = chunk
            if len(rows) and chunk.position.get("tail"):
                rows.unended = (len(rows) - 1,)
            parts.append(rows)
        for index, chunk in waiting.items():
            settled, faults = convert(chunk, layout, habits)
            parts[index] = replace(settled, unended=parts[index].unended)
            refuse(faults)
    return join_rows(parts or [convert(empty_chunk(layout.names), layout, Habits())[0]])


def refuse(faults: Faults, absent: Sequence[str] = ()) -> None:
    for message in faults.messages.values():
        raise MissingColumnsError(message, absent) if absent else ValueError(message)
