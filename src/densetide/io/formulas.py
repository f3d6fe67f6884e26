"""Finding a sheet's formulas that were never computed, which its parser takes for empty cells or zeros."""

import re
from typing import NamedTuple
from xml.etree import ElementTree
from zipfile import ZipFile

_FORMULA = re.compile(
    rb'<(?:\w+:)?c\b(?P<before>[^<>]*?) r="(?P<column>[A-Z]+)(?P<row>\d+)"(?P<after>[^<>]*)>\s*'
    rb"<(?:\w+:)?f\b[^<>]*(?:/>|>[^<]*</(?:\w+:)?f>)\s*"
    rb"(?:<(?:\w+:)?v\b[^<>]*>(?P<value>[^<]*))?"
)


class Cell(NamedTuple):
    letters: str
    row: int  # from 1


def uncomputed_formulas(archive: ZipFile, sheet: str) -> list[Cell]:
    book = ElementTree.fromstring(archive.read("xl/workbook.xml"))
    empty, zeros, any_computed = [], [], False
    with archive.open(_member(archive, book, sheet)) as text:
        rest = b""
        while more := text.read(1 << 22):
            piece = rest + more
            end = piece.rfind(b"row>") + 1
            piece, rest = piece[:end], piece[end:]
            for found in _FORMULA.finditer(piece) if re.search(rb"[<:]f[ >]", piece) else ():
                cell = Cell(found["column"].decode(), int(found["row"]))
                is_text = b't="str"' in found["before"] + found["after"]
                if found["value"] == b"0":
                    zeros.append(cell)
                elif found["value"] or (is_text and found["value"] is not None):
                    any_computed = True
                else:
                    empty.append(cell)
    # XlsxWriter stores 0 for every formula, and asks the spreadsheet to compute them all on opening.
    is_stale = any(node.get("fullCalcOnLoad") in ("1", "true") for node in book.iterfind("{*}calcPr"))
    return empty + zeros if is_stale and not any_computed else empty


def _member(archive: ZipFile, book: ElementTree.Element, sheet: str) -> str:
    entry = {node.get("name"): node for node in book.iterfind(".//{*}sheet")}[sheet]
    link = {name.rpartition("}")[2]: value for name, value in entry.items()}["id"]
    links = ElementTree.fromstring(archive.read("xl/_rels/workbook.xml.rels"))
    target = {node.get("Id"): node.get("Target", "") for node in links}[link]
    return "xl/" + target.removeprefix("/").removeprefix("xl/")
