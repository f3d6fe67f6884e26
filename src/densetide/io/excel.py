"""Chunks from one sheet of an .xlsx workbook."""

import io
import zipfile
import zlib
from collections.abc import Callable, Iterator
from functools import partial
from pathlib import Path
from typing import Any
from xml.etree.ElementTree import ParseError

import numpy as np
import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.core.table import to_arrow_array
from densetide.io.arrays import from_texts, matches, whole
from densetide.io.chunk import Chunk, locate
from densetide.io.formulas import Cell, uncomputed_formulas
from densetide.io.header import HeaderSearch
from densetide.io.limits import MAX_TITLE_LINES
from densetide.io.numbers import spell_exactly
from densetide.io.rows import Layout
from densetide.io.tables import chunk_rows
from densetide.io.workbook_size import check_size, column_number
from densetide.runtime.interrupts import interruptibly

_DAMAGED = (OSError, zipfile.BadZipFile, zlib.error, ParseError, KeyError, NotImplementedError, UnicodeError)


def excel_chunks(file: Path | bytes, layout: Layout, source: str, sheet: str | None) -> Iterator[Chunk]:
    fastexcel = import_extra("fastexcel", "excel")
    try:
        with zipfile.ZipFile(file if isinstance(file, Path) else io.BytesIO(file)) as archive:
            check_size(archive, source)
            book = interruptibly(lambda: fastexcel.read_excel(file))
            sheet, text, header, positions = _find_sheet(book, layout, source, sheet)
            formulas = [cell for cell in uncomputed_formulas(archive, sheet) if cell.row > header + 1]
        if formulas:
            _refuse_if_used(formulas, book, sheet, positions, source)
        body = text.slice(header + 1)
        rows = np.flatnonzero(np.logical_or.reduce([matches(column, r"\S") for column in body.columns]))
        columns = {name: body[index] for name, index in positions.items()}
        if len(rows):
            load = partial(_load, book, sheet, skip_rows=header + 1)
            columns = _typed(
                load, positions, columns, layout, fastexcel.UnsupportedColumnTypeCombinationError
            )
    except (fastexcel.FastExcelError, *_DAMAGED) as error:
        raise ValueError(f"{source}: cannot be read as .xlsx ({str(error).splitlines()[0]})") from None
    for start in range(0, len(rows), chunk_rows(layout)):
        part = rows[start : start + chunk_rows(layout)]
        cells = {name: whole(column).take(to_arrow_array(part)) for name, column in columns.items()}
        where = locate(f"{source}, sheet {sheet!r}", "row", part + header + 2)
        yield Chunk(cells, where, row_text=partial(_row_text, body, part))


def _row_text(body: pa.RecordBatch, rows: np.ndarray, row: int) -> list[str]:
    return [column[int(rows[row])].as_py() or "" for column in body.columns]


def _refuse_if_used(
    formulas: list[Cell], book: Any, sheet: str, positions: dict[str, int], source: str
) -> None:
    columns = interruptibly(lambda: book.load_sheet(sheet, header_row=None).available_columns())
    used = {columns[index].absolute_index + 1 for index in positions.values()}
    for letters, row in formulas:
        if column_number(letters) in used:
            raise ValueError(
                f"{source}, sheet {sheet!r}, cell {letters}{row}: the formula has no saved value; "
                "open the workbook in a spreadsheet, recalculate it and save it"
            )


def _typed(
    load: Callable[..., pa.RecordBatch],
    positions: dict[str, int],
    texts: dict[str, pa.Array],
    layout: Layout,
    mixed: type[Exception],
) -> dict[str, pa.Array]:
    """Columns in their own types. Each load parses the whole sheet, so they go apart only if one is ``mixed``."""
    places = sorted(set(positions.values()))

    def is_wanted(column: Any) -> bool:
        return column.index in places  # in the table, which need not start in column A

    try:
        table = load(use_columns=is_wanted, dtype_coercion="strict")
        return {name: table[places.index(index)] for name, index in positions.items()}
    except mixed:
        if len(pairs := list(positions.items())) > 1:
            first, second = dict(pairs[: len(pairs) // 2]), dict(pairs[len(pairs) // 2 :])
            return _typed(load, first, texts, layout, mixed) | _typed(load, second, texts, layout, mixed)
        (name,) = positions
        if name == layout.id:
            return {name: texts[name]}
        return {name: _mend_mixed(texts[name], load(use_columns=is_wanted, dtypes="float")[0])}


def _load(book: Any, sheet: str, **options: Any) -> pa.RecordBatch:
    return interruptibly(
        lambda: book.load_sheet(sheet, header_row=None, schema_sample_rows=None, eager=True, **options)
    )


def _find_sheet(
    book: Any, layout: Layout, source: str, chosen: str | None
) -> tuple[str, pa.RecordBatch, int, dict[str, int]]:
    if chosen is not None and chosen not in book.sheet_names:
        raise ValueError(f"{source}: no --sheet {chosen!r}; the sheets are: {', '.join(book.sheet_names)}")
    search = HeaderSearch(layout.names, source)
    found = []
    for sheet in book.sheet_names if chosen is None else [chosen]:
        search.start_table()
        text = _load(book, sheet, skip_rows=0, dtypes="string")
        top = zip(*(column[:MAX_TITLE_LINES].to_pylist() for column in text.columns), strict=True)
        for row, cells in enumerate(top):
            place = f"{source}, sheet {sheet!r}, row {row + 1}"
            if positions := search.offer([cell or "" for cell in cells], place):
                found.append((sheet, text, row, positions))
                break
    if len(found) > 1:
        sheets = ", ".join(repr(sheet) for sheet, *_ in found)
        raise ValueError(f"{source}: the sheets {sheets} all hold these columns; choose one with --sheet")
    if not found:
        raise search.failure()
    return found[0]


def _mend_mixed(text: pa.Array, numbers: pa.Array) -> pa.Array:
    """Numbers among text cells, with all their digits: their text form is rounded."""
    pairs = zip(text.to_pylist(), numbers.to_pylist(), strict=True)
    return from_texts(
        [
            cell or "" if number is None or ":" in (cell or "") else spell_exactly(repr(number))
            for cell, number in pairs
        ]
    )
