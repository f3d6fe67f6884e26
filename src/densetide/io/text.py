"""Chunks from CSV or JSON Lines, in a file or on a pipe."""

import codecs
import re
import warnings
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from itertools import chain
from typing import Any

from densetide.io.arrays import from_bytes
from densetide.io.chunk import Chunk, empty_chunk, locate
from densetide.io.delimited import CsvParser, NoHeaderError, find_header
from densetide.io.jsonl import JsonParser
from densetide.io.lines import TOO_LONG, Lines, Run
from densetide.io.rows import Layout
from densetide.io.source import PIECE_BYTES, Source
from densetide.runtime.threads import count_threads

_MOST_WORKERS = 4
_LONGEST_HALF_HEADER = 1 << 16

_EXPORT = "; save its rows as CSV or Parquet"
_UNPACK = "; unpack it first, or pipe it in unpacked"
#: The leading bytes of formats that are not text, and what to do with each.
_NOT_TEXT = {
    rb"PAR1\x15": "Parquet; give --format parquet",
    rb"PK\x03\x04": f"a zip archive{_UNPACK}. If it is an Excel workbook, give --format xlsx",
    rb"\xd0\xcf\x11\xe0": "an old .xls workbook, or one with a password; save it as plain .xlsx or CSV",
    rb"SQLite format 3\x00.{52}GP": f"a GeoPackage{_EXPORT}",
    rb"SQLite format 3\x00": f"a SQLite database{_EXPORT}, or use densetide warehouse",
    rb".{8}DUCK.\x00": f"a DuckDB database{_EXPORT}, or use densetide warehouse",
    rb"\x93NUMPY": f"a NumPy .npy array{_EXPORT}",
    rb"ARROW1\x00|FEA1\x00|\xff{4}..\x00\x00": f"an Arrow or Feather file{_EXPORT}",
    rb"\x00\x00\x27\x0a": f"a shapefile{_EXPORT}",
    rb"\x89HDF|CDF[\x01\x02\x05]": f"an HDF5 or NetCDF file{_EXPORT}",
    rb"Obj\x01": f"an Avro file{_EXPORT}",
    rb"\x80[\x04\x05]\x95": f"a Python pickle{_EXPORT}",
    rb"DENSETIDE\r\n\x00": "a densetide state; give it as --state",
    rb"BZh[1-9]1AY&SY": f"compressed with bzip2 (.bz2){_UNPACK}",
    rb"\xfd7zXZ\x00": f"compressed with xz{_UNPACK}",
    rb"\x28\xb5\x2f\xfd": f"compressed with zstd{_UNPACK}",
    rb"\x04\x22\x4d\x18": f"compressed with lz4{_UNPACK}",
    rb"7z\xbc\xaf": f"a 7z archive{_UNPACK}",
    rb".{257}ustar[ ]{0,2}\x00": f"a tar archive{_UNPACK}",
}


def text_chunks(source: Source, layout: Layout, form: str | None, resume: dict[str, Any]) -> Iterator[Chunk]:
    """Clears ``resume`` if it belongs to another file."""
    lines = Lines(source.text(), is_pipe=source.is_pipe, resumable=source.resumable)
    parser = yield from _open(lines, source, layout, form)
    if parser is None:
        return
    if resume and not ("offset" in resume and lines.reach(resume)):
        resume.clear()
        yield from text_chunks(source, layout, form, resume)
        return
    if lines.repeats_line:
        resume["rows"] -= 1
    yield from parse_runs(lines, parser, layout, ahead=not source.is_pipe)


def _open(
    lines: Lines, source: Source, layout: Layout, form: str | None
) -> Generator[Chunk, None, CsvParser | JsonParser | None]:
    searched = -1
    while True:
        lines.fill()
        _refuse_other_formats(lines.pending, source.name)
        start = lines.pending.removeprefix(codecs.BOM_UTF8).lstrip()[:1]
        if form == "jsonl" or (form is None and start.startswith(b"{")):
            return JsonParser(source.name, layout)
        if lines.ended and not start and source.following:
            return None
        if len(lines.pending) > searched or lines.ended:
            searched = len(lines.pending)
            try:
                if parser := find_header(lines, source.name, layout, source.dialect):
                    return parser
            except NoHeaderError:
                if not _may_be_half_a_header(lines, source):
                    raise
                warnings.warn(f"{source.name} has no whole line yet, so no rows", stacklevel=1)
                return None
        if source.is_pipe:
            yield empty_chunk(layout.names)


def _refuse_other_formats(head: bytes, name: str) -> None:
    for leading_bytes, what in _NOT_TEXT.items():
        if re.match(leading_bytes, head, re.DOTALL):
            raise ValueError(f"{name}: this is not text, but {what}")


def _may_be_half_a_header(lines: Lines, source: Source) -> bool:
    if source.is_pipe or not source.following or len(lines.pending) > _LONGEST_HALF_HEADER:
        return False
    return not lines.pending.startswith(b"[") and not re.search(rb"[\n\0]", lines.pending)


def parse_runs(lines: Lines, parser: CsvParser | JsonParser, layout: Layout, ahead: bool) -> Iterator[Chunk]:
    def parse(run: Run) -> Chunk:
        if run.too_long:
            columns = dict.fromkeys(layout.names, from_bytes([b""]))
            chunk = Chunk(columns, locate(parser.source, "line", [run.line]), {0: TOO_LONG})
        else:
            chunk = parser.parse(run) if run.data else empty_chunk(layout.names)
        chunk.position = run.position
        return chunk

    runs = lines.runs(parser.whole_records)
    if ahead:
        yield parse(next(runs, Run(b"", lines.line, 0, lines.position())))  # alone: it shows the JSON keys
        yield from _map_ahead(parse, runs)
    else:
        yield from map(parse, runs)


def _map_ahead(parse: Callable[[Run], Chunk], runs: Iterator[Run]) -> Iterator[Chunk]:
    """Parse a few runs at once, in order. Each is small, so Ctrl-C never waits long."""
    if (first := next(runs, None)) is None:
        return
    workers = min(_MOST_WORKERS, count_threads(-1)) if len(first.data) >= PIECE_BYTES // 2 else 1
    pool, runs = ThreadPoolExecutor(workers), chain([first], runs)
    parsing: deque[Future[Chunk]] = deque()
    try:
        try:
            for run in runs:
                parsing.append(pool.submit(parse, run))
                if len(parsing) > workers:
                    yield parsing.popleft().result()
        except ValueError:  # the rows before damaged bytes still count
            yield from (future.result() for future in parsing)
            raise
        while parsing:
            yield parsing.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
