"""Chunks from Arrow tables and Parquet."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path
from typing import Any
from urllib.parse import unquote

import pyarrow as pa

from densetide.io.arrays import literal
from densetide.io.chunk import Chunk, locate
from densetide.io.folders import data_files
from densetide.io.header import require_columns
from densetide.io.rows import Layout

PARQUET_SUFFIXES = (".parquet", ".parq", ".pq", "")
_CELLS_PER_CHUNK = 1 << 19


def chunk_rows(layout: Layout) -> int:
    return max(1, _CELLS_PER_CHUNK // max(4, len(layout.names)))


def arrow_chunks(table: pa.Table, layout: Layout, source: str) -> Iterator[Chunk]:
    positions = require_columns(table.schema.names, layout.names, source)
    for start in range(0, max(table.num_rows, 1), chunk_rows(layout)):
        part = table.slice(start, chunk_rows(layout))
        columns = {name: part.column(index) for name, index in positions.items()}
        yield Chunk(columns, locate(source, "row", range(start + 1, start + 1 + part.num_rows)))


def folder_keys(folders: Iterable[str]) -> dict[str, str]:
    """The columns that Hive-style folders such as ``day=7`` hold."""
    pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def parquet_files(path: Path) -> list[Path]:
    files = [Path(file) for file in data_files(path.as_posix())]
    if not files:
        raise ValueError(f"{path}: the folder holds no Parquet files")
    return files


def fingerprint(file: Path, before: str) -> str:
    """Tells binary files apart by both ends, since that is where they describe their content."""
    with file.open("rb") as stream:
        head = stream.read(1 << 16)
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - (1 << 16)))
        return hashlib.sha256(before.encode() + head + stream.read()).hexdigest()[:32]


def open_parquet(file: Any, **options: Any) -> Any:
    """Spark's INT96 times are read in microseconds: in nanoseconds, 9999-12-31 wraps around to 1816."""
    from pyarrow import parquet

    return parquet.ParquetFile(file, coerce_int96_timestamp_unit="us", **options)


def parquet_chunks(file: Path | bytes, layout: Layout, source: str) -> Iterator[Chunk]:
    partitions = folder_keys(file.parent.parts if isinstance(file, Path) else ())
    try:
        with open_parquet(file if isinstance(file, Path) else pa.BufferReader(file)) as reader:
            stored = reader.schema_arrow.names
            found = [*stored, *(key for key in partitions if key not in stored)]
            keys = {name: found[i] for name, i in require_columns(found, layout.names, source).items()}
            wanted = [key for key in dict.fromkeys(keys.values()) if key in stored]
            start = 1
            for batch in reader.iter_batches(chunk_rows(layout), columns=wanted):
                columns = {
                    name: batch[key] if key in wanted else pa.repeat(literal(partitions[key]), len(batch))
                    for name, key in keys.items()
                }
                yield Chunk(columns, locate(source, "row", range(start, start + len(batch))))
                start += len(batch)
    except (pa.ArrowException, OSError, UnicodeError) as error:
        raise ValueError(f"{source}: cannot be read as Parquet ({error})") from None
