"""The commands' way in: refresh a state folder on Dask, and describe one."""

from dataclasses import replace
from pathlib import PurePosixPath
from typing import Any

from densetide.core.ids import read_ids as as_ids
from densetide.distributed.folder import Folder
from densetide.distributed.inputs import File, list_files
from densetide.distributed.intake import Change
from densetide.distributed.manifest import FORMAT, existing_manifest, read_manifest
from densetide.distributed.refreshing import Options, refresh
from densetide.distributed.urls import hiding_secrets, local_copy, open_url, reaching
from densetide.io import read_ids
from densetide.io.tables import PARQUET_SUFFIXES
from densetide.jobs.refresh import Refresh
from densetide.jobs.summary import table_facts
from densetide.jobs.table import ClusteredTable, ModelOptions
from densetide.model.options import RowOptions


def refresh_on_dask(request: Refresh, scheduler: str, partitions: int | None) -> dict[str, Any]:
    urls = [*request.inputs, request.state, request.delete, request.labels, request.changes, scheduler]
    with hiding_secrets([url for url in urls if url]):
        return _refresh(request, scheduler, partitions)


def _refresh(request: Refresh, scheduler: str, partitions: int | None) -> dict[str, Any]:
    _refuse_unsupported(request)
    replace(request, labels=None, changes=None).check()  # here the outputs are folders, checked later
    folder = Folder(request.state)
    files = [file for url in request.inputs for file in _list_files(url)]
    change = Change(files, _to_delete(request, folder), request.snapshot, request.rows.op is not None)
    options = Options(
        request.rows,
        request.model,
        partitions,
        allow_purge=request.allow_purge,
        dry_run=request.dry_run,
        labels=request.labels,
        changes=request.changes,
    )
    return refresh(folder, scheduler, change, options) | {"skipped": []}


def _refuse_unsupported(request: Refresh) -> None:
    for option, given, instead in (
        ("--window", request.model.window, "remove old rows with --delete or --snapshot"),
        ("--time", request.rows.time, "remove old rows with --delete or --snapshot"),
        ("--report", request.report, "write --labels, and plot a region of them"),
        ("--sheet", request.rows.sheet, "the input is Parquet"),
        (
            "--format",
            None if request.rows.format == "parquet" else request.rows.format,
            "the input is Parquet",
        ),
    ):
        if given is not None:
            raise ValueError(f"{option} does not go with --scheduler; {instead}")


def _list_files(url: str) -> list[File]:
    open_url(url)  # refuses a key that is in the wrong place
    with reaching(url):
        return list_files(url)


def _to_delete(request: Refresh, folder: Folder) -> Any:
    """Workers read Parquet. Any other list of ids is read here."""
    if (url := request.delete) is None:
        return ()
    suffix = PurePosixPath(url).suffix.lower()
    if url != "-" and suffix in PARQUET_SUFFIXES:
        files = _list_files(url)
        if suffix or files[0].fs.head(files[0].path, 4) == b"PAR1":
            return files
    table = ClusteredTable(read_manifest(folder).table, request.rows, request.model)
    with local_copy(url) as path:
        return as_ids(read_ids(path, table.layout.id or "id", table.dialect))


def info(path: str) -> dict[str, Any]:
    """The facts of a state folder, from its manifest alone."""
    with hiding_secrets([path]):
        folder = Folder(path)
        manifest = existing_manifest(folder)
        size = folder.fs.du(folder.root)
    facts = table_facts(ClusteredTable(manifest.table, RowOptions(), ModelOptions())) | manifest.facts()
    return facts | {"format": FORMAT, "bytes": size}
