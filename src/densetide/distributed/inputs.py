"""Step 1: read the input in pieces, check it, and send each row to the directory bucket of its id."""

from collections.abc import Iterator
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa
from fsspec.implementations.local import LocalFileSystem

from densetide.core.ids import Ids, read_ids
from densetide.core.metrics import Space
from densetide.core.weights import read_weights
from densetide.distributed.folder import Bundle, Writer
from densetide.distributed.records import Records, group
from densetide.distributed.urls import open_url
from densetide.exact.batch import Batch
from densetide.io import Dialect, Layout, rows_from_arrow
from densetide.io.folders import data_files
from densetide.io.header import fold, require_columns
from densetide.io.tables import folder_keys, open_parquet
from densetide.jobs.files import checksums
from densetide.model.requests import is_blank, naming_lines

_PIECE_ROWS = 1 << 20


class File(NamedTuple):
    fs: Any
    path: str
    name: str  # in messages

    @property
    def folder_keys(self) -> dict[str, str]:
        return folder_keys(self.path.split("/")[:-1])


class Piece(NamedTuple):
    """Some row groups of a file."""

    file: File
    groups: list[int]
    start: int
    rows: int
    layout: Layout


class Sent(NamedTuple):
    bundle: Bundle | None
    checksums: str  # of the rows


def list_files(url: str) -> list[File]:
    """A file, or the data files of a folder or a pattern, in order."""
    fs, root = open_url(url)
    if fs.isfile(root):
        return [File(fs, root, url)]
    if url == "-":
        raise ValueError("workers cannot read standard input; give --scheduler Parquet files")
    remote = None if isinstance(fs, LocalFileSystem) else fs
    found = data_files(root, remote) if "*" in root or fs.isdir(root) else []
    files = [File(fs, path, path) for path in found]
    if not files:
        raise ValueError(f"{url}: no such Parquet file, and no folder that holds any")
    return files


def spill_frame(writer: Writer, name: str, frame: Any) -> File:
    """A partition of a DataFrame is computed once, and is then an input like any other."""
    from pyarrow import parquet

    path = writer.folder.path(writer.new_name("frame"))
    with writer.folder.fs.open(path, "wb") as file:
        parquet.write_table(pa.Table.from_pandas(frame, preserve_index=False), file, compression="none")
    return File(writer.folder.fs, path, name)


def list_pieces(file: File, layout: Layout, op_is_optional: bool) -> list[Piece]:
    """A remembered op column is obeyed where a file has it."""
    from pyarrow import parquet

    file.fs.invalidate_cache()  # a worker outlives the run, and the file may have been replaced since
    try:
        with file.fs.open(file.path, "rb") as stream:
            footer = parquet.read_metadata(stream)
    except (pa.ArrowException, OSError) as error:
        raise ValueError(
            f"{file.name}: cannot be read as Parquet, which --scheduler needs ({error})"
        ) from None
    names = list(dict.fromkeys([*footer.schema.to_arrow_schema().names, *file.folder_keys]))
    if op_is_optional and layout.op and fold(layout.op) not in map(fold, names):
        layout = replace(layout, op=None)
    require_columns(names, layout.names, file.name)
    pieces, start = [Piece(file, [], 0, 0, layout)], 0
    for number in range(footer.num_row_groups):
        rows, last = footer.row_group(number).num_rows, pieces[-1]
        if last.rows + rows > _PIECE_ROWS:
            pieces.append(Piece(file, [number], start, rows, layout))
        else:
            pieces[-1] = last._replace(groups=[*last.groups, number], rows=last.rows + rows)
        start += rows
    return [piece for piece in pieces if piece.rows]


def _tables(piece: Piece) -> Iterator[pa.Table]:
    """In batches, since one row group can be larger than a worker."""
    file = piece.file
    file.fs.invalidate_cache()
    try:
        with file.fs.open(file.path, "rb") as stream:
            reader = open_parquet(stream, buffer_size=1 << 22, pre_buffer=False)
            stored, wanted = reader.schema_arrow.names, set(map(fold, piece.layout.names))
            keys = {key: value for key, value in file.folder_keys.items() if key not in stored}
            columns = [name for name in stored if fold(name) in wanted]
            for batch in reader.iter_batches(_PIECE_ROWS, piece.groups, columns, use_threads=False):
                for key, value in keys.items():
                    batch = batch.append_column(key, pa.repeat(value, len(batch)))
                yield pa.Table.from_batches([batch])
    except (pa.ArrowException, OSError) as error:
        raise ValueError(f"{file.name}: cannot be read as Parquet ({error})") from None


def read_piece(
    writer: Writer, piece: Piece, first: int, dialect: Dialect, space: Space, buckets: int
) -> list[Sent]:
    """``first`` is the place of the piece's first row in the whole input. Each row keeps its place."""
    sent, done = [], 0
    for table in _tables(piece):
        skipped = piece.start + done
        source = f"{piece.file.name}, after its first {skipped:,} rows" if skipped else piece.file.name
        rows = rows_from_arrow(table, piece.layout, dialect, source=source)
        records = Records(read_ids(rows.ids), {})
        if piece.layout.columns:
            deletes = np.zeros(len(rows), bool) if rows.ops is None else rows.ops
            placed = ~deletes & ~is_blank(rows.coordinates)
            checked = rows if placed.all() else rows.take(placed)
            with naming_lines(checked):
                space.check(checked.coordinates, list(piece.layout.columns))
                read_weights(checked.weights, len(checked))
            records = Records.of_batch(Batch(rows.coordinates, records.ids, rows.weights))
            records = records.plus(deletes=deletes, place=np.arange(first + done, first + done + len(rows)))
        sent.append(send_by_id(writer, records, buckets))
        done += len(rows)
    return sent


def send_by_id(writer: Writer, records: Records, buckets: int) -> Sent:
    values = [column for name, column in records.columns.items() if name != "place"]
    bundle = writer.send("input", records, group(bucket_of(records.ids, buckets)))
    return Sent(bundle, checksums([records.ids.keys, *values]))


def bucket_of(ids: Ids, buckets: int) -> np.ndarray:
    """7 and "7" agree. Buckets are a power of two, so doubling them divides each in two."""
    keys = ids.keys
    if ids.is_text:
        integers, valid = ids.as_integers()
        keys = np.where(valid, integers.keys, keys)
    mixed = (keys ^ keys >> 32) * 0x2545F4914F6CDD1D
    return (mixed ^ mixed >> 29) * 0x2545F4914F6CDD1D >> 40 & buckets - 1
