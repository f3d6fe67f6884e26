"""The way in to the one refresh: what Dask cannot take is refused, and the input is listed for the workers."""

from collections.abc import Callable
from pathlib import PurePosixPath
from typing import Any

from densetide.core.ids import read_ids as as_ids
from densetide.distributed.balancing import check_columns, check_sizes
from densetide.distributed.inputs import File, list_files
from densetide.distributed.intake import Change
from densetide.distributed.opening import open_folder
from densetide.distributed.outputs import FolderOutputs
from densetide.distributed.table import NO_WINDOW
from densetide.distributed.urls import hiding_secrets, local_copy, open_url, reaching
from densetide.io import read_ids
from densetide.io.tables import PARQUET_SUFFIXES
from densetide.jobs.files import Files
from densetide.jobs.outputs import Outputs
from densetide.jobs.refresh import Guards, refresh
from densetide.jobs.summary import Summary
from densetide.model.options import ModelOptions, RowOptions
from densetide.model.settings import Settings


def refresh_on_dask(
    files: Files,
    path: str,
    rows: RowOptions,
    options: ModelOptions,
    outputs: Outputs,
    guards: Guards,
    scheduler: Any,
    partitions: int | None,
) -> Summary:
    """``densetide refresh --scheduler``."""
    urls = [*files.inputs, files.delete, path, *outputs.paths]
    with hiding_secrets([url for url in urls if url]):
        _refuse_unsupported(rows, options, outputs)
        check_sizes(partitions, None)
        folders = FolderOutputs(**vars(outputs))
        folders.check(path, [*files.inputs, files.delete])
        inputs = [file for url in files.inputs for file in _list_files(url)]

        def change(settings: Settings) -> Change:
            return Change(
                inputs, _to_delete(files.delete, settings), files.snapshot, files.op_is_given, partitions
            )

        return refresh_folder(change, path, rows, options, folders, guards, scheduler)


def refresh_folder(
    source: Callable[[Settings], Change],
    url: str,
    rows: RowOptions,
    options: ModelOptions,
    outputs: FolderOutputs,
    guards: Guards,
    scheduler: Any,
) -> Summary:
    def first() -> Settings:
        return Settings.first(rows, options)

    with open_folder(url, first=first) as model:  # refuse wrong options before anything is made or started
        change = source(_supported(model.settings.reconcile(rows, options)))
    with open_folder(url, writing=True, scheduler=scheduler, first=first) as model:
        model.adopt(model.settings.reconcile(rows, options))
        return refresh(lambda _: change, model, outputs, guards)


def _supported(settings: Settings) -> Settings:
    if settings.layout.id is None:
        raise ValueError("on Dask, rows have no order to be numbered by: name a unique column with --id")
    if settings.undecided:
        raise ValueError("on Dask, give --eps; densetide suggest finds one from a region that fits in memory")
    check_columns(len(settings.layout.columns))
    return settings


def _refuse_unsupported(rows: RowOptions, options: ModelOptions, outputs: Outputs) -> None:
    for option, given, instead in (
        ("--window", options.window, NO_WINDOW),
        ("--time", rows.time, NO_WINDOW),
        ("--report", outputs.report, "write --labels, and plot a region of them"),
        ("--sheet", rows.sheet, "the input is Parquet"),
        ("--format", None if rows.format == "parquet" else rows.format, "the input is Parquet"),
    ):
        if given is not None:
            raise ValueError(f"{option} does not go with --scheduler; {instead}")


def _list_files(url: str) -> list[File]:
    open_url(url)  # refuses a key that is in the wrong place
    with reaching(url):
        return list_files(url)


def _to_delete(url: str | None, settings: Settings) -> Any:
    """Workers read Parquet. Any other list of ids is read here."""
    if url is None:
        return ()
    suffix = PurePosixPath(url).suffix.lower()
    if url != "-" and suffix in PARQUET_SUFFIXES:
        files = _list_files(url)
        if suffix or files[0].fs.head(files[0].path, 4) == b"PAR1":
            return files
    with local_copy(url) as path:
        return as_ids(read_ids(path, settings.layout.id or "id", settings.reading.dialect))
