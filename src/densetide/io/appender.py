"""The outputs of a stream: written as it runs, and cut back to a checkpoint after a kill."""

import os
import sys
import zlib
from collections.abc import Iterator
from contextlib import closing
from pathlib import Path
from typing import Any, BinaryIO, Self

import pyarrow as pa

from densetide.core.files import replacing
from densetide.io.encode import TextEncoder
from densetide.io.writer import is_stream, output_format, write_parts

_CHECKED_BYTES = 4096
_ROW_GROUP = 1 << 17


class TableAppender:
    """Appends tables to ``path``. ``resume`` is an earlier ``checkpoint()``; without it, starts anew.

    A checkpoint of another path, or of a file that has been moved away, also starts anew.
    """

    def __init__(self, path: str, schema: pa.Schema, resume: dict[str, Any] | None = None) -> None:
        self._path = path = str(path)
        self._name = str(Path(path).resolve())
        if resume and resume.get("path") != self._name:
            resume = None
        kind = _Spool if output_format(path) == "parquet" else _Text
        self._output = kind(path, schema, resume)

    def __enter__(self) -> Self:
        return self

    def __exit__(self, *error: object) -> None:
        self.close()

    def write(self, table: pa.Table) -> None:
        if table.num_rows:
            self._output.write(table)
            self._output.file.flush()

    def checkpoint(self) -> dict[str, Any]:
        """Make what was written durable, and return how to come back to it."""
        if is_stream(self._path):
            return {}
        os.fsync(self._output.file.fileno())
        return {"path": self._name, **self._output.mark()}

    def close(self) -> None:
        if self._path != "-" and not self._output.file.closed:
            self._output.close()


def _changed(path: str) -> ValueError:
    return ValueError(f"{path} has changed since the state was saved; move it away or write elsewhere")


class _Text:
    def __init__(self, path: str, schema: pa.Schema, resume: dict[str, Any] | None) -> None:
        self._encoder = TextEncoder(path)
        target = Path(path)
        self.file: BinaryIO
        if resume and not is_stream(path) and target.exists() and target.stat().st_size:
            self.file = target.open("r+b")
            if target.stat().st_size < resume["bytes"] or self._check(resume["bytes"]) != resume["check"]:
                self.file.close()
                raise _changed(path)
            self.file.truncate(resume["bytes"])
            return
        target.parent.mkdir(parents=True, exist_ok=True)
        self.file = sys.stdout.buffer if path == "-" else target.open("wb" if is_stream(path) else "w+b")
        self.file.write(self._encoder.header(schema))
        self.file.flush()

    def _check(self, size: int) -> int:
        """A checksum of the bytes just before ``size``. It leaves the file positioned there."""
        self.file.seek(max(0, size - _CHECKED_BYTES))
        return zlib.crc32(self.file.read(min(size, _CHECKED_BYTES)))

    def write(self, table: pa.Table) -> None:
        self.file.write(self._encoder.rows(table))

    def mark(self) -> dict[str, Any]:
        size = self.file.tell()
        return {"bytes": size, "check": self._check(size)}

    def close(self) -> None:
        self.file.close()


class _Spool:
    """Parquet is unreadable until its footer is written, so rows wait in an Arrow stream beside it."""

    def __init__(self, path: str, schema: pa.Schema, resume: dict[str, Any] | None) -> None:
        self._path, self._schema, self._rows = path, schema, 0
        target = Path(path).resolve()
        self._spool = target.with_name(f".{target.name}.spool")
        kept = resume["rows"] if resume and (self._spool.exists() or target.exists()) else 0
        with replacing(self._spool) as self.file:
            self.file.write(schema.serialize())
            try:
                for table in self._first(kept):
                    self.write(table)
            except (pa.ArrowException, KeyError):
                raise _changed(path) from None
            if self._rows < kept:
                raise _changed(path)
        self.file = self._spool.open("ab")

    def _first(self, count: int) -> Iterator[pa.Table]:
        """The first rows, in groups. It stops there, because a kill may have torn what follows."""
        if not count:
            return
        group, size = [], 0
        with closing(self._stored()) as batches:  # type: ignore[type-var]
            for batch in batches:
                group.append(batch.slice(0, count - size))
                size += len(group[-1])
                if size == count or size >= _ROW_GROUP or len(group) >= 10_000:
                    yield pa.Table.from_batches(group).combine_chunks()
                    group, count, size = [], count - size, 0
                if not count:
                    return

    def _stored(self) -> Iterator[pa.RecordBatch]:
        from pyarrow import parquet

        if self._spool.exists():
            with self._spool.open("rb") as file:
                yield from pa.ipc.open_stream(file)
        else:
            with parquet.ParquetFile(self._path) as finished:
                yield from finished.iter_batches()

    def write(self, table: pa.Table) -> None:
        for batch in table.cast(self._schema).to_batches():
            self.file.write(batch.serialize())
            self._rows += len(batch)

    def mark(self) -> dict[str, Any]:
        return {"rows": self._rows}

    def close(self) -> None:
        self.file.close()
        write_parts(self._first(self._rows), self._schema, self._path)
        self._spool.unlink()
