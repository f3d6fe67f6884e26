"""Which format a path holds, and its chunks."""

from collections.abc import Iterator
from pathlib import Path
from typing import Any

from densetide.io.chunk import Chunk
from densetide.io.excel import excel_chunks
from densetide.io.rows import Layout
from densetide.io.source import Source
from densetide.io.tables import fingerprint, parquet_chunks, parquet_files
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
    if form not in ("parquet", "xlsx"):
        yield from text_chunks(source, layout, form, resume)
        return

    def read(file: Path | bytes, name: str) -> Iterator[Chunk]:
        if form == "parquet":
            return parquet_chunks(file, layout, name)
        return excel_chunks(file, layout, name, source.dialect.sheet)

    if source.is_pipe:  # both formats keep their index at the end
        yield from read(b"".join(source.raw()), source.name)
        return
    path = Path(source.path)
    files = parquet_files(path) if path.is_dir() else [path]
    marks = [""]  # each covers the files up to its own, so a folder may gain later files
    for file in files:
        marks.append(fingerprint(file, marks[-1]))
    if resume.get("head") not in marks[1:]:
        resume.clear()
    first = marks.index(resume["head"]) - 1 if resume else 0
    for index in range(first, len(files)):
        done = resume["done"] if resume and index == first else 0
        end = 0
        for chunk in read(files[index], str(files[index])):
            start, end = end, end + len(chunk)
            if end > done:
                chunk.position = {"head": marks[index + 1], "done": end}
                yield chunk.after(max(0, done - start))
