"""Labels and changes, as folders of Parquet files that the workers write."""

import re
import secrets
from collections.abc import Callable, Sequence
from contextlib import suppress
from functools import partial
from pathlib import PurePosixPath

import numpy as np
import pyarrow as pa

from densetide.core.ids import Ids
from densetide.core.table import to_arrow_array
from densetide.distributed.directory import Directory
from densetide.distributed.folder import Folder, Ref
from densetide.distributed.joining import Passage, final_labels
from densetide.distributed.manifest import Manifest, Partition
from densetide.distributed.partition import owned_rows
from densetide.distributed.records import Records
from densetide.distributed.tiling import Tiling
from densetide.distributed.workers import Workers
from densetide.io.tables import PARQUET_SUFFIXES
from densetide.model.requests import is_blank
from densetide.runtime.interrupts import uninterrupted

Part = Callable[[], pa.Table]

_PART = re.compile(r"densetide-\d{6}\.parquet")
_DRAFT = re.compile(r"\.densetide-[0-9a-f]{12}\.draft")
_COMPLETE = "_DENSETIDE_SUCCESS"


def check_outputs(state: Folder, urls: Sequence[str | None]) -> None:
    taken = [state.root]
    for url in filter(None, urls):
        folder = Folder(url)
        if url == "-" or PurePosixPath(url).suffix.lower() not in PARQUET_SUFFIXES:
            raise ValueError(
                f"{folder.url}: on Dask an output is a folder of Parquet files, such as out.parquet"
            )
        if folder.root in taken:
            raise ValueError(f"{folder.url} is also the state or another output; give each its own folder")
        taken.append(folder.root)
        for name in folder.names():
            if not (_PART.fullmatch(name) or name.startswith((".", "_"))):
                raise ValueError(
                    f"{folder.url} holds {name}, which densetide did not write; give a new folder"
                )


def label_parts(folder: Folder, manifest: Manifest, nothing: Records) -> list[Part]:
    """``id, cluster, is_core``. There is always a part, so that readers find the columns."""
    text = manifest.text_ids
    parts: list[Part] = [
        partial(_labels, folder, manifest.tiling, number, partition, partition.engine, text)
        for number, partition in enumerate(manifest.partitions)
        if partition.engine and partition.rows
    ]
    blank = [bucket for bucket in manifest.buckets if bucket.blank] or ([] if parts else manifest.buckets[:1])
    return parts + [partial(_blank_labels, Directory(folder, bucket, nothing), text) for bucket in blank]


def _labels(
    folder: Folder, tiling: Tiling, number: int, partition: Partition, file: Ref, text: bool
) -> pa.Table:
    rows = owned_rows(folder, tiling, number, file)[0]
    return _table(rows.ids, text, cluster=partition.label(rows["fragment"]), is_core=rows["is_core"])


def _blank_labels(directory: Directory, text: bool) -> pa.Table:
    rows = directory.everything()
    ids = rows.take(is_blank(rows["coordinates"])).ids
    table = _table(ids, text, is_core=np.zeros(len(ids), bool))
    return table.add_column(1, "cluster", pa.nulls(len(ids), pa.int64()))


def changes_part(passage: Passage, text: bool) -> pa.Table:
    rows = passage.histories()
    rows = rows.plus(after=final_labels(passage.partition, rows["fragment"]))
    rows = rows.take(rows["before"] != rows["after"])
    return _table(rows.ids, text, before=rows["before"], after=rows["after"])


def _table(ids: Ids, text: bool, **columns: np.ndarray) -> pa.Table:
    """A partition may see only integers among a table's text ids, but all parts must have one type."""
    spelled = ids.to_arrow().cast(pa.large_string() if text else pa.int64())
    return pa.Table.from_arrays([spelled, *map(to_arrow_array, columns.values())], ["id", *columns])


def write_parts(workers: Workers, url: str, parts: list[Part]) -> None:
    """The old parts stay until all the new ones are written, under names that Parquet readers skip."""
    folder = Folder(url)
    folder.make()
    try:
        drafts = workers.map("writing", _write_draft, [(folder, part) for part in parts])
        with uninterrupted():
            _publish(folder, drafts)
    finally:
        with suppress(OSError):  # the drafts of a killed run go too
            folder.remove(filter(_DRAFT.fullmatch, folder.names()))


def _write_draft(folder: Folder, part: Part) -> str:
    from pyarrow import parquet

    table = part()
    name = f".densetide-{secrets.token_hex(6)}.draft"
    with folder.creating(name) as file:
        parquet.write_table(table, file, use_dictionary=table.column_names[1:], write_page_checksum=True)
    return name


def _publish(folder: Folder, drafts: list[str]) -> None:
    """Many files cannot be swapped at once, so a marker says when the folder is whole."""
    folder.remove([_COMPLETE])
    folder.sync()
    folder.remove(filter(_PART.fullmatch, folder.names()))
    folder.rename({draft: f"densetide-{number:06}.parquet" for number, draft in enumerate(drafts)})
    folder.fs.pipe_file(folder.path(_COMPLETE), b"")
    folder.sync()
