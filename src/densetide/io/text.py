"""Chunks from CSV or JSON Lines, in a file or on a pipe."""

import codecs
import os
from collections import deque
from collections.abc import Callable, Generator, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from typing import Any

from densetide.io.arrays import from_bytes
from densetide.io.chunk import Chunk, empty_chunk, locate
from densetide.io.delimited import CsvParser, find_header
from densetide.io.jsonl import JsonParser
from densetide.io.lines import TOO_LONG, Lines, Run
from densetide.io.rows import Layout
from densetide.io.source import Source

_WORKERS = min(4, os.cpu_count() or 1)


def text_chunks(source: Source, layout: Layout, form: str | None, resume: dict[str, Any]) -> Iterator[Chunk]:
    """Clears ``resume`` if it belongs to another file."""
    lines = Lines(source.text(), is_pipe=source.is_pipe)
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
        start = lines.pending.removeprefix(codecs.BOM_UTF8).lstrip()[:4]
        if form == "jsonl" or (form is None and start.startswith(b"{")):
            return JsonParser(source.name, layout)
        if start in (b"PAR1", b"PK\3\4", b"\xd0\xcf\x11\xe0") and b"\0" in lines.pending:
            raise ValueError(f"{source.name}: this is not text; give --format parquet or --format xlsx")
        if lines.ended and not start and source.following:
            return None
        if len(lines.pending) > searched or lines.ended:
            searched = len(lines.pending)
            if parser := find_header(lines, source.name, layout, source.dialect):
                return parser
        if source.is_pipe:
            yield empty_chunk(layout.names)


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
    pool = ThreadPoolExecutor(_WORKERS)
    parsing: deque[Future[Chunk]] = deque()
    try:
        try:
            for run in runs:
                parsing.append(pool.submit(parse, run))
                if len(parsing) > _WORKERS:
                    yield parsing.popleft().result()
        except ValueError:  # the rows before damaged bytes still count
            yield from (future.result() for future in parsing)
            raise
        while parsing:
            yield parsing.popleft().result()
    finally:
        pool.shutdown(wait=False, cancel_futures=True)
