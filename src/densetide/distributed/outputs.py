"""A refresh's labels and changes, as folders of Parquet files that the workers write."""

import re
import secrets
from collections.abc import Callable, Iterator, Sequence
from contextlib import contextmanager, suppress
from dataclasses import dataclass
from functools import partial
from pathlib import Path, PurePosixPath

import pyarrow as pa

from densetide.distributed.folder import Folder
from densetide.distributed.table import PartitionedTable
from densetide.io.tables import PARQUET_SUFFIXES
from densetide.io.writer import COMPLETE
from densetide.jobs.outputs import Outputs, change_tables, with_id_type
from densetide.model.delta import NO_CHANGE, Delta
from densetide.model.model import Model
from densetide.model.rows import NO_ROWS, StoredRows
from densetide.runtime.interrupts import uninterrupted

Part = Callable[[], pa.Table]

_PART = re.compile(r"densetide-\d{6}\.parquet")
_DRAFT = re.compile(r"\.densetide-[0-9a-f]{12}\.draft")


@dataclass(frozen=True)
class FolderOutputs(Outputs):
    """The events and the clusters are small, and stay ordinary files."""

    @property
    def _files(self) -> Outputs:
        return Outputs(events=self.events, clusters=self.clusters)

    def check(self, model: str | None, inputs: Sequence[str | None] = ()) -> None:
        assert model
        folders = [Folder(model)]
        for url in filter(None, (self.labels, self.changes)):
            folders.append(_checked_folder(url, [each.root for each in folders]))
        for path in self._files.paths:
            if "://" in path:
                raise ValueError(f"{path}: --events and --clusters are files on this machine, not URLs")
            if any(
                each.is_local and Path(path).resolve().is_relative_to(Path(each.root).resolve())
                for each in folders
            ):
                raise ValueError(
                    f"{path} is, or lies in, the state or an output folder; write somewhere else"
                )
        self._files.check(model, inputs)

    def write(self, model: Model, since: int, until: int | None = None) -> None:
        """Only of the last run."""
        table = model.table
        assert isinstance(table, PartitionedTable) and until is None
        if self.labels:
            empty = with_id_type(NO_ROWS.label_table(), table.has_text_ids)
            with _replacing(self.labels, empty) as (folder, drafts):
                drafts += table.workers.map(
                    "writing", _write_part, [(folder, part) for part in label_parts(table)]
                )
        if self.changes:
            empty = with_id_type(NO_CHANGE.change_table(), table.has_text_ids)
            with _replacing(self.changes, empty) as (folder, drafts):
                if parts := _change_parts(table, since):
                    drafts += table.workers.map("writing", _write_part, [(folder, part) for part in parts])
                else:  # nothing changed now, but the store has the changes of a run that is repeated
                    drafts += (
                        _write_draft(folder, each)
                        for each in change_tables(model, since, model.head.run)
                        if len(each)
                    )
        self._files.write(model, since)


def _checked_folder(url: str, taken: list[str]) -> Folder:
    folder = Folder(url)
    if url == "-" or PurePosixPath(url).suffix.lower() not in PARQUET_SUFFIXES:
        raise ValueError(f"{folder.url}: on Dask an output is a folder of Parquet files, such as out.parquet")
    if folder.root in taken:
        raise ValueError(f"{folder.url} is also the state or another output; give each its own folder")
    for name in folder.names():
        if not (_PART.fullmatch(name) or name.startswith((".", "_"))):
            raise ValueError(f"{folder.url} holds {name}, which densetide did not write; give a new folder")
    return folder


def label_parts(table: PartitionedTable) -> list[Part]:
    """``id, cluster, is_core``."""
    return [partial(_labels, read, table.has_text_ids) for read in table.readers()]


def _change_parts(table: PartitionedTable, since: int) -> list[Part]:
    """``id, before, after``. The first run has no delta, as all its rows are new."""
    readers = table.deltas.readers() if since else [partial(_all_new, read) for read in table.readers()]
    return [partial(_changes, read, table.has_text_ids) for read in readers]


def _labels(read: Callable[[], StoredRows], text: bool) -> pa.Table:
    return with_id_type(read().label_table(), text)


def _changes(read: Callable[[], Delta], text: bool) -> pa.Table:
    return with_id_type(read().change_table(), text)


def _all_new(read: Callable[[], StoredRows]) -> Delta:
    return Delta.between(NO_ROWS, read())


@contextmanager
def _replacing(url: str, empty: pa.Table) -> Iterator[tuple[Folder, list[str | None]]]:
    """Yields a list for the new parts, which are written under names that Parquet readers skip.

    The old parts stay until the block ends. There is always a part, so that readers find the columns.
    """
    folder, drafts = Folder(url), list[str | None]()
    folder.make()
    try:
        yield folder, drafts
        names = list(filter(None, drafts)) or [_write_draft(folder, empty)]
        with uninterrupted():
            _publish(folder, names)
    finally:
        with suppress(OSError):  # the drafts of a killed run go too
            folder.remove(filter(_DRAFT.fullmatch, folder.names()))


def _write_part(folder: Folder, part: Part) -> str | None:
    table = part()
    return _write_draft(folder, table) if len(table) else None


def _write_draft(folder: Folder, table: pa.Table) -> str:
    from pyarrow import parquet

    name = f".densetide-{secrets.token_hex(6)}.draft"
    with folder.creating(name) as file:
        parquet.write_table(table, file, use_dictionary=table.column_names[1:], write_page_checksum=True)
    return name


def _publish(folder: Folder, drafts: list[str]) -> None:
    """Many files cannot be swapped at once, so a marker says when the folder is whole."""
    folder.remove([COMPLETE])
    folder.sync()
    folder.remove(filter(_PART.fullmatch, folder.names()))
    folder.rename({draft: f"densetide-{number:06}.parquet" for number, draft in enumerate(drafts)})
    folder.fs.pipe_file(folder.path(COMPLETE), b"")
    folder.sync()
