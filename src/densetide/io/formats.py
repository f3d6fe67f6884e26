"""Which format a path holds, and its chunks."""

import zlib
from collections.abc import Iterator
from pathlib import Path
from typing import Any

from densetide.io.chunk import Chunk
from densetide.io.rows import Layout
from densetide.io.source import PIECE_BYTES, Source
from densetide.io.tables import folder_keys, parquet_chunks, parquet_files
from densetide.io.text import text_chunks

_FORMATS = {
    **dict.fromkeys([".csv", ".tsv"], "csv"),
    **dict.fromkeys([".jsonl", ".ndjson"], "jsonl"),
    **dict.fromkeys([".parquet", ".parq", ".pq"], "parquet"),
    **dict.fromkeys([".xlsx", ".xlsm"], "xlsx"),
}


def extension(path: str) -> str:
    """In lower case, and ignoring ``.gz``."""
    return Path(path.lower().removesuffix(".gz")).suffix


def named_format(path: str) -> str | None:
    return _FORMATS.get(extension(path))


def format_of(source: Source) -> str | None:
    """None is text of either kind."""
    if not source.is_pipe and Path(source.path).is_dir():
        return "parquet"
    return source.dialect.format or named_format(source.path)


def chunks(source: Source, layout: Layout, resume: dict[str, Any]) -> Iterator[Chunk]:
    """The chunks after ``resume``, which is cleared before the first if it belongs to another file."""
    form = format_of(source)
    if not is_table(source):
        yield from text_chunks(source, layout, form, resume)
        return

    def read(file: Path | bytes, name: str) -> Iterator[Chunk]:
        if form == "parquet":
            return parquet_chunks(file, layout, name)
        from densetide.io.excel import excel_chunks

        return excel_chunks(file, layout, name, source.dialect.sheet)

    if source.is_pipe:  # both formats keep their index at the end
        yield from read(b"".join(source.raw()), source.name)
        return
    path = Path(source.path)
    if path.is_dir() or not source.resumable:
        resume.clear()
        for file in table_files(path):
            yield from read(file, str(file))
        return
    checksum = table_checksum(path)
    if resume.get("table") != checksum:
        resume.clear()
    done, end = resume.get("rows", 0), 0
    for chunk in read(path, source.name):
        start, end = end, end + len(chunk)
        if end > done:
            chunk.position = {"table": checksum}
            yield chunk.after(max(0, done - start))


def is_table(source: Source) -> bool:
    """Whether it is a binary format, in which there is no going on from a byte."""
    return format_of(source) in ("parquet", "xlsx")


def table_files(path: Path) -> list[Path]:
    return parquet_files(path) if path.is_dir() else [path]


def table_checksum(file: Path) -> str:
    """Of all that makes its rows: every byte, and the columns that its folders hold."""
    checksum = zlib.crc32(repr(folder_keys(file.parent.parts)).encode())
    with file.open("rb") as stream:
        while piece := stream.read(PIECE_BYTES):
            checksum = zlib.crc32(piece, checksum)
        return f"{stream.tell()}:{checksum}"
