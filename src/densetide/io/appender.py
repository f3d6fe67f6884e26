"""The outputs of a stream: written as it runs, and cut back to a checkpoint after a kill."""

import gzip
import json
import os
import sys
import zlib
from collections.abc import Generator, Iterator, Sequence
from contextlib import closing, suppress
from itertools import chain
from pathlib import Path
from typing import Any, BinaryIO, NamedTuple, Self

import pyarrow as pa

from densetide.core.files import make_folder, replacing, sync_folder
from densetide.io.encode import TextEncoder
from densetide.io.writer import is_stream, output_format, write_parts

_CHECKED_BYTES = 4096
_CHECKED_ROWS = 32
_ROW_GROUP = 1 << 17


class TableAppender:
    """Appends tables to ``path``. ``resume`` is a *mark*, as ``checkpoint`` returns.

    The file is cut back to the mark. Without a mark, or if the file is gone, it starts anew.
    """

    def __init__(self, path: str, schema: pa.Schema, resume: dict[str, Any] | None = None) -> None:
        self._path = path = str(path)
        self._name = str(Path(path).resolve())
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


class Match(NamedTuple):
    """A mark that a file's content fits."""

    mark: dict[str, Any]
    is_start: bool  # no row precedes it, so any file with this header fits it
    rows_after: int


def is_blank(path: str, schema: pa.Schema) -> bool:
    """Whether nothing would be lost by starting this output anew."""
    target = Path(path)
    if output_format(path) != "parquet":
        header = TextEncoder(path).header(schema)
        return not target.exists() or (
            target.stat().st_size <= len(header) and header.startswith(target.read_bytes())
        )
    try:
        return not any(map(len, chain(_finished_batches(path), _spooled_batches(path))))
    except (pa.ArrowException, OSError):
        return False


def last_match(path: str, schema: pa.Schema, marks: Sequence[dict[str, Any]]) -> Match | None:
    """The furthest of these marks that the file's content fits, wherever the marks were made."""
    if output_format(path) == "parquet":
        return _match_parquet(path, schema, [mark for mark in marks if "rows" in mark])
    header = TextEncoder(path).header(schema)
    with Path(path).open("rb") as file:
        if file.read(len(header)) != header:
            return None
        for mark in sorted((mark for mark in marks if "bytes" in mark), key=lambda mark: -mark["bytes"]):
            if _check_bytes(file, mark["bytes"]) == mark["check"]:
                return Match(mark, mark["bytes"] <= len(header), _count_lines(file, path))
    return None


def _match_parquet(path: str, schema: pa.Schema, marks: list[dict[str, Any]]) -> Match | None:
    found = [mark for mark in marks if not mark["rows"]]
    count, last = 0, list[dict[str, Any]]()
    try:
        finished, spooled = next(_finished_batches(path), None), next(_spooled_batches(path), None)
        if finished and spooled and not finished[:1].equals(spooled[:1]):
            return None  # another file was put where a killed run's spool still waits
        for batch in _stored_batches(path):
            if batch.schema.names != schema.names:
                return None
            for mark in marks:
                if count < mark["rows"] <= count + len(batch):
                    check = _check_rows(_last_rows(last, batch[: mark["rows"] - count]))
                    if mark.get("check", check) == check:
                        found.append(mark)
            count, last = count + len(batch), _last_rows(last, batch)
    except (pa.ArrowException, OSError):
        return None
    if not found:
        return None
    mark = max(found, key=lambda mark: mark["rows"])
    return Match(mark, not mark["rows"], count - mark["rows"])


def _count_lines(file: BinaryIO, path: str) -> int:
    """The whole lines from here on."""
    count = 0
    rest = gzip.GzipFile(fileobj=file) if path.lower().endswith(".gz") else file
    with suppress(EOFError, gzip.BadGzipFile, zlib.error):  # a kill may have torn the end
        for line in rest:
            count += line.endswith(b"\n")
    return count


def _check_bytes(file: BinaryIO, size: int) -> int | None:
    """A checksum of the bytes just before ``size``, if there are so many. The file is left positioned there."""
    wanted = min(size, _CHECKED_BYTES)
    file.seek(size - wanted)
    data = file.read(wanted)
    return zlib.crc32(data) if len(data) == wanted else None


def _last_rows(earlier: list[dict[str, Any]], batch: pa.RecordBatch) -> list[dict[str, Any]]:
    return [*earlier, *batch[-_CHECKED_ROWS:].to_pylist()][-_CHECKED_ROWS:]


def _check_rows(rows: list[dict[str, Any]]) -> int:
    return zlib.crc32(json.dumps(rows).encode())


def _spool_of(path: str) -> Path:
    target = Path(path).resolve()
    return target.with_name(f".{target.name}.spool")


def _stored_batches(path: str) -> Generator[pa.RecordBatch, None, None]:
    """A spool holds all the rows of the file that it will replace."""
    return _spooled_batches(path) if _spool_of(path).exists() else _finished_batches(path)


def _spooled_batches(path: str) -> Generator[pa.RecordBatch, None, None]:
    if _spool_of(path).exists():
        with (
            _spool_of(path).open("rb") as file,
            suppress(pa.ArrowInvalid, OSError),
        ):  # a kill may tear its end
            yield from pa.ipc.open_stream(file)


def _finished_batches(path: str) -> Generator[pa.RecordBatch, None, None]:
    from pyarrow import parquet

    if Path(path).exists() and Path(path).stat().st_size:
        with parquet.ParquetFile(path) as finished:
            yield from finished.iter_batches()


def _changed(path: str) -> ValueError:
    return ValueError(f"{path} has changed since the state was saved; move it away or write elsewhere")


class _Text:
    def __init__(self, path: str, schema: pa.Schema, resume: dict[str, Any] | None) -> None:
        self._encoder = TextEncoder(path)
        target = Path(path)
        self.file: BinaryIO
        if resume and not is_stream(path) and target.exists() and target.stat().st_size:
            self.file = target.open("r+b")
            if _check_bytes(self.file, resume["bytes"]) != resume["check"]:
                self.file.close()
                raise _changed(path)
            self.file.truncate(resume["bytes"])
            return
        make_folder(target.parent)
        self.file = sys.stdout.buffer if path == "-" else target.open("wb" if is_stream(path) else "w+b")
        self.file.write(self._encoder.header(schema))
        self.file.flush()
        if not is_stream(path):
            sync_folder(target.parent)

    def write(self, table: pa.Table) -> None:
        self.file.write(self._encoder.rows(table))

    def mark(self) -> dict[str, Any]:
        size = self.file.tell()
        return {"bytes": size, "check": _check_bytes(self.file, size)}

    def close(self) -> None:
        self.file.close()


class _Spool:
    """Parquet is unreadable until its footer is written, so rows wait in an Arrow stream beside it."""

    def __init__(self, path: str, schema: pa.Schema, resume: dict[str, Any] | None) -> None:
        self._path, self._schema, self._rows = path, schema, 0
        self._spool = _spool_of(path)
        self._last_rows: list[dict[str, Any]] = []
        kept = resume["rows"] if resume and (self._spool.exists() or Path(path).exists()) else 0
        with replacing(self._spool) as self.file:
            self.file.write(schema.serialize())
            try:
                for table in self._first(kept):
                    self.write(table)
            except (pa.ArrowException, KeyError):
                raise _changed(path) from None
            check = _check_rows(self._last_rows)
            if resume and kept and (self._rows < kept or resume.get("check", check) != check):
                raise _changed(path)
        self.file = self._spool.open("ab")

    def _first(self, count: int) -> Iterator[pa.Table]:
        """The first rows, in groups. It stops there, because a kill may have torn what follows."""
        if not count:
            return
        group, size = [], 0
        with closing(_stored_batches(self._path)) as batches:
            for batch in batches:
                group.append(batch.slice(0, count - size))
                size += len(group[-1])
                if size == count or size >= _ROW_GROUP or len(group) >= 10_000:
                    yield pa.Table.from_batches(group).combine_chunks()
                    group, count, size = [], count - size, 0
                if not count:
                    return

    def write(self, table: pa.Table) -> None:
        for batch in table.cast(self._schema).to_batches():
            self.file.write(batch.serialize())
            self._rows += len(batch)
            self._last_rows = _last_rows(self._last_rows, batch)

    def mark(self) -> dict[str, Any]:
        return {"rows": self._rows, "check": _check_rows(self._last_rows)}

    def close(self) -> None:
        self.file.close()
        write_parts(self._first(self._rows), self._schema, self._path)
        self._spool.unlink()
