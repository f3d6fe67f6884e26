"""Chunks from one sheet of an .xlsx workbook."""

import io
import zipfile
from collections.abc import Callable, Iterator
from pathlib import Path
from typing import Any

import numpy as np
import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.io.arrays import from_numpy, from_texts, matches, whole
from densetide.io.chunk import Chunk, locate
from densetide.io.header import HeaderSearch
from densetide.io.limits import MAX_TITLE_LINES, MAX_WORKBOOK_BYTES
from densetide.io.numbers import spell_exactly
from densetide.io.rows import Layout
from densetide.io.tables import chunk_rows


def excel_chunks(file: Path | bytes, layout: Layout, source: str, sheet: str | None) -> Iterator[Chunk]:
    fastexcel = import_extra("fastexcel", "excel")
    try:
        with zipfile.ZipFile(file if isinstance(file, Path) else io.BytesIO(file)) as archive:
            if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
                raise ValueError(
                    f"{source}: unzips to more than {MAX_WORKBOOK_BYTES >> 30} GB; save it as CSV"
                )
        book = fastexcel.read_excel(file)
        sheet, text, header, positions = _find_sheet(book, layout, source, sheet)
        body = text.slice(header + 1)
        rows = np.flatnonzero(np.logical_or.reduce([matches(column, r"\S") for column in body.columns]))
        columns = {}
        for name, index in positions.items():
            options: dict[str, Any] = {"skip_rows": header + 1, "use_columns": _only(index)}
            try:
                column = (
                    _load(book, sheet, dtype_coercion="strict", **options)[0] if len(rows) else body[index]
                )
            except fastexcel.UnsupportedColumnTypeCombinationError:
                column = body[index]
                if name != layout.id:
                    column = _mend_mixed(column, _load(book, sheet, dtypes="float", **options)[0])
            columns[name] = whole(column)
    except (fastexcel.FastExcelError, zipfile.BadZipFile, NotImplementedError, UnicodeError) as error:
        raise ValueError(f"{source}: cannot be read as .xlsx ({str(error).splitlines()[0]})") from None
    for start in range(0, len(rows), chunk_rows(layout)):
        part = rows[start : start + chunk_rows(layout)]
        cells = {name: column.take(from_numpy(part)) for name, column in columns.items()}
        yield Chunk(cells, locate(f"{source}, sheet {sheet!r}", "row", part + header + 2))


def _only(index: int) -> Callable[[Any], bool]:
    """Picks a column by its place in the table, which need not start in column A."""
    return lambda column: column.index == index


def _load(book: Any, sheet: str, **options: Any) -> pa.RecordBatch:
    return book.load_sheet(sheet, header_row=None, schema_sample_rows=None, eager=True, **options)


def _find_sheet(
    book: Any, layout: Layout, source: str, chosen: str | None
) -> tuple[str, pa.RecordBatch, int, dict[str, int]]:
    if chosen is not None and chosen not in book.sheet_names:
        raise ValueError(f"{source}: no --sheet {chosen!r}; the sheets are: {', '.join(book.sheet_names)}")
    search = HeaderSearch(layout.names, source)
    found = []
    for sheet in book.sheet_names if chosen is None else [chosen]:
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
