"""Chunks from Arrow tables and Parquet."""

import hashlib
import os
from collections.abc import Iterable, Iterator
from pathlib import Path, PurePath
from urllib.parse import unquote

import pyarrow as pa

from densetide.io.arrays import literal
from densetide.io.chunk import Chunk, locate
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


def is_data_file(within: PurePath) -> bool:
    """For a path within a Parquet folder: not the ``_SUCCESS`` and ``.crc`` that Spark leaves there."""
    hidden = any(part.startswith((".", "_")) for part in within.parts)
    return within.suffix.lower() in PARQUET_SUFFIXES and not hidden


def folder_keys(folders: Iterable[str]) -> dict[str, str]:
    """The columns that Hive-style folders such as ``day=7`` hold."""
    pairs = (unquote(folder).split("=", 1) for folder in folders if "=" in folder)
    return {key: "" if value == "__HIVE_DEFAULT_PARTITION__" else value for key, value in pairs}


def parquet_files(path: Path) -> list[Path]:
    files = [
        file for file in sorted(path.rglob("*")) if file.is_file() and is_data_file(file.relative_to(path))
    ]
    if not files:
        raise ValueError(f"{path}: the folder holds no Parquet files")
    return files


def fingerprint(file: Path, before: str) -> str:
    """Tells binary files apart by both ends, since that is where they describe their content."""
    with file.open("rb") as stream:
        head = stream.read(1 << 16)
        stream.seek(max(0, stream.seek(0, os.SEEK_END) - (1 << 16)))
        return hashlib.sha256(before.encode() + head + stream.read()).hexdigest()[:32]


def parquet_chunks(file: Path | bytes, layout: Layout, source: str) -> Iterator[Chunk]:
    from pyarrow import parquet

    partitions = folder_keys(file.parent.parts if isinstance(file, Path) else ())
    try:
        with parquet.ParquetFile(file if isinstance(file, Path) else pa.BufferReader(file)) as reader:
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
