"""Writing a whole table, and refusing outputs that would do harm."""

import sys
from collections.abc import Iterable, Iterator
from contextlib import nullcontext
from pathlib import Path

import pyarrow as pa

from densetide.core.files import replacing
from densetide.io.encode import TextEncoder
from densetide.io.formats import extension, named_format

COMPLETE = "_DENSETIDE_SUCCESS"  # marks a folder of Parquet files that Dask's workers wrote
_ROWS_PER_WRITE = 1 << 17


def output_format(path: str) -> str:
    form = named_format(path)
    zipped = path.lower().endswith(".gz")
    if form in ("csv", "jsonl") or (form == "parquet" and not zipped):
        return form
    if is_stream(path) or (zipped and not extension(path)):
        return "csv"
    raise ValueError(f"{path}: end the name in .csv, .tsv, .jsonl (each may add .gz) or .parquet")


def is_stream(path: str) -> bool:
    """Standard output, a named pipe or a device: it can be neither replaced nor cut back."""
    return path == "-" or Path(path).is_fifo() or Path(path).is_char_device()


def write_table(table: pa.Table, path: str) -> None:
    """Replace ``path`` whole or not at all. The extension picks the format; ``-`` is CSV on stdout."""
    write_parts(in_parts(table), table.schema, str(path))


def in_parts(table: pa.Table) -> Iterator[pa.Table]:
    return (table.slice(start, _ROWS_PER_WRITE) for start in range(0, table.num_rows, _ROWS_PER_WRITE))


def write_parts(parts: Iterable[pa.Table], schema: pa.Schema, path: str) -> None:
    form = output_format(path)
    with nullcontext(sys.stdout.buffer) if path == "-" else replacing(path) as file:
        if form == "parquet":
            from pyarrow import parquet

            with parquet.ParquetWriter(file, schema) as writer:
                for part in parts:
                    writer.write_table(part)
        else:
            encoder = TextEncoder(path)
            file.write(encoder.header(schema))
            file.writelines(map(encoder.rows, parts))
        file.flush()


def check_outputs(outputs: Iterable[str | None], inputs: Iterable[str | None]) -> None:
    """Refuse, before any work, outputs that cannot be written or that would overwrite what is read."""
    read = [Path(path) for path in inputs if path not in (None, "-") and path]
    paths = [str(path) for path in outputs if path is not None]
    if paths.count("-") > 1:
        raise ValueError("two outputs go to standard output; give one of them a file")
    written: list[Path] = []
    for path in paths:
        if is_stream(path):
            continue
        if Path(path, COMPLETE).exists():
            raise ValueError(
                f"{path} is a folder of Parquet files that refresh --scheduler wrote, but this output is "
                "one file; give it another name, or remove the folder"
            )
        if Path(path).is_dir():
            raise ValueError(f"{path} is a folder; name a file to write")
        target = Path(path).resolve()
        for other in read:
            if _same(target, other):
                raise ValueError(f"{path} is also an input or the state ({other}); write somewhere else")
            if other.is_dir() and any(_same(parent, other) for parent in target.parents):
                raise ValueError(f"{path} is inside the input folder {other}; write somewhere else")
        if any(_same(target, other) for other in written):
            raise ValueError(f"two outputs go to {path}; give each its own file")
        if target.suffix.lower() not in (".html", ".htm"):
            output_format(path)
        written.append(target)


def _same(first: Path, second: Path) -> bool:
    if first.exists() and second.exists():
        return first.samefile(second)
    return first.resolve() == second.resolve()
