"""Refuse a workbook that would not fit in memory. Its parser holds a sheet as one dense grid."""

import re
from collections.abc import Iterable, Iterator
from functools import reduce
from typing import IO
from zipfile import ZipFile

from densetide.io.limits import MAX_SHEET_CELLS, MAX_WORKBOOK_BYTES

_STATED = re.compile(rb'<(?:\w+:)?dimension ref="\w+:([A-Z]{1,3})(\d{1,9})"')
_FILLED = re.compile(rb' r="([A-Z]{1,3})(\d{1,9})"[^<>]*(?<!/)><(?!/)')


def check_size(archive: ZipFile, source: str) -> None:
    if sum(member.file_size for member in archive.infolist()) > MAX_WORKBOOK_BYTES:
        raise ValueError(f"{source}: unzips to more than {MAX_WORKBOOK_BYTES >> 30} GB; save it as CSV")
    for name in filter(re.compile(r".*worksheets/[^/]+\.xml").fullmatch, archive.namelist()):
        with archive.open(name) as sheet:
            if 0 < _extent(_STATED.findall(sheet.read(4096)))[0] <= MAX_SHEET_CELLS:
                continue
            sheet.seek(0)  # the stated range may be absent, or count cells that are only formatted
            cells, corner = _extent(_filled_cells(sheet))
        if cells > MAX_SHEET_CELLS:
            raise ValueError(
                f"{source}: a sheet has values as far as {corner}, which spans more than "
                f"{MAX_SHEET_CELLS:,} cells; delete any stray value there, or save it as CSV"
            )


def _filled_cells(sheet: IO[bytes]) -> Iterator[tuple[bytes, bytes]]:
    """The last of each column, in each piece."""
    piece = b""
    while more := sheet.read(1 << 22):
        yield from dict(_FILLED.findall(piece := piece[-256:] + more)).items()


def _extent(cells: Iterable[tuple[bytes, bytes]]) -> tuple[int, str]:
    """The area of the range from A1 that holds some cells, and its far corner."""
    column, last = b"", 0
    for letters, row in cells:
        column, last = max(column, letters, key=lambda name: (len(name), name)), max(last, int(row))
    return column_number(column.decode()) * last, f"{column.decode()}{last}"


def column_number(letters: str) -> int:
    """A is 1, and AA is 27."""
    return reduce(lambda number, letter: 26 * number + ord(letter) - 64, letters, 0)
