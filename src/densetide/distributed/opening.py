"""Open the model in a folder, of either format."""

import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager, suppress
from typing import Any

from densetide.distributed import migration
from densetide.distributed.catalog import Catalog
from densetide.distributed.folder import Folder
from densetide.distributed.records import no_rows
from densetide.distributed.store import CATALOG, FolderStore
from densetide.distributed.table import PartitionedTable
from densetide.distributed.urls import hiding_secrets
from densetide.distributed.workers import Workers
from densetide.model.head import Head
from densetide.model.model import Model
from densetide.model.parts import read_part
from densetide.model.settings import Settings


@contextmanager
def open_folder(
    url: str | os.PathLike[str],
    *,
    writing: bool = False,
    scheduler: Any = None,
    first: Callable[[], Settings] | None = None,
) -> Iterator[Model]:
    """To write, it is held against other runs. Only with ``first`` may the folder hold no model yet.

    Workers start when a step needs them: on ``scheduler``, else the current client, else a local cluster.
    """
    urls = [os.fspath(url), *([scheduler] if isinstance(scheduler, str) else [])]
    with hiding_secrets(urls), Workers(scheduler) as workers:
        folder = Folder(url)
        is_new = not folder.latest()
        if is_new and first is None:
            raise ValueError(f"{folder.url} holds no densetide state")
        if not writing:
            yield _model(FolderStore(folder), workers, first)
            return
        if is_new:
            workers.check_versions()  # so that a wrong scheduler leaves no folder behind
        with folder.exclusive():
            store = FolderStore(folder)
            try:
                yield _model(store, workers, first)
            finally:
                with suppress(OSError, ValueError):  # what is left now goes after the next commit
                    latest = FolderStore(folder)
                    folder.sweep(latest.generation, needed_files(latest), store.writer.prefix)


def needed_files(store: FolderStore) -> set[str]:
    return store.files() | _catalog(store).files()


def _model(store: FolderStore, workers: Workers, first: Callable[[], Settings] | None) -> Model:
    def open_table(head: Head) -> PartitionedTable:
        layout = head.settings.layout
        nothing = no_rows(len(layout.columns), layout.weight is not None)
        return PartitionedTable(store.writer, workers, _catalog(store), nothing)

    if store.format_1:
        head, log = migration.head_and_log_of(store.format_1)
        return Model(store, head, open_table, log)
    if first and not store.generation:
        return Model.new(store, first(), open_table)
    return Model.stored(store, open_table)


def _catalog(store: FolderStore) -> Catalog:
    if store.format_1:
        return migration.catalog_of(store.format_1)
    return Catalog.from_state(read_part(store, CATALOG)) if store.generation else Catalog()
