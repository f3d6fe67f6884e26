"""The commands that make a run: refresh, undo and retune."""

import os
from collections.abc import Sequence
from typing import Any

from densetide.commands.opening import Location, all_spelled, is_folder, local_path, open_model, spelled
from densetide.exact.retuning import Retuning
from densetide.jobs import refresh as refreshing
from densetide.jobs import revising
from densetide.jobs.files import Files
from densetide.jobs.outputs import Outputs
from densetide.jobs.summary import Summary
from densetide.model.opening import open_file
from densetide.model.options import ModelOptions, RowOptions, amount
from densetide.model.settings import Settings


def refresh(
    inputs: Location | Sequence[Location] = (),
    state: Location = "",
    *,
    id: str | None = None,
    columns: str | Sequence[str] | None = None,
    lat: str | None = None,
    lon: str | None = None,
    metric: str | None = None,
    scale: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    eps: float | str | None = None,
    min_samples: int | None = None,
    window: float | str | None = None,
    keep_runs: int | None = None,
    snapshot: bool = False,
    op: str | None = None,
    delete: Location | None = None,
    allow_purge: bool = False,
    dry_run: bool = False,
    labels: Location | None = None,
    changes: Location | None = None,
    events: Location | None = None,
    clusters: Location | None = None,
    report: Location | None = None,
    scheduler: Any = None,
    partitions: int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
) -> Summary:
    """Apply files to the exact model at ``state``. The first run makes it, and stores the settings."""
    rows, options = RowOptions.among(locals()), ModelOptions(eps, min_samples, window, keep_runs)
    if not (path := os.fspath(state)):
        raise ValueError("give state, the path at which the model is kept")
    files = Files(all_spelled(inputs), spelled(delete), snapshot, op is not None, allow_purge)
    outputs = Outputs(*map(spelled, (labels, changes, events, clusters, report)))
    guards = refreshing.Guards(allow_purge, dry_run)
    files.check()
    if scheduler is not None:
        from densetide.distributed.job import refresh_on_dask

        return refresh_on_dask(files, path, rows, options, outputs, guards, scheduler, partitions)
    if partitions is not None:
        raise ValueError("--partitions needs --scheduler")
    if is_folder(path) and "://" not in path:
        raise ValueError(f"{path} is a folder; name a state file, or give --scheduler if it was made on Dask")
    outputs.check(path, [*files.inputs, files.delete])
    with open_file(path, writing=True, first=lambda: Settings.first(rows, options)) as model:
        model.adopt(model.settings.reconcile(rows, options))
        return refreshing.refresh(files, model, outputs, guards)


def undo(
    model: Location,
    table: str | None = None,
    *,
    to_run: int | None = None,
    dry_run: bool = False,
    labels: Location | None = None,
    changes: Location | None = None,
    events: Location | None = None,
    clusters: Location | None = None,
    scheduler: Any = None,
    wait: float = 60.0,
) -> Summary:
    """Bring back the rows, settings, labels and cluster ids as they were after ``to_run``, as a new run.

    By default it takes back the last run. An id that an undone run made is never given to another cluster.
    """
    outputs = Outputs(*map(spelled, (labels, changes, events, clusters)))
    outputs.check(local_path(model, table))
    with open_model(model, table, writing=True, scheduler=scheduler, wait=wait) as opened:
        return revising.undo(opened, to_run, outputs, dry_run)


def retune(
    model: Location,
    table: str | None = None,
    *,
    eps: float | str | None = None,
    min_samples: int | None = None,
    scale: str | None = None,
    window: Any = None,
    dry_run: bool = False,
    labels: Location | None = None,
    changes: Location | None = None,
    events: Location | None = None,
    clusters: Location | None = None,
    scheduler: Any = None,
    wait: float = 60.0,
) -> Summary:
    """Cluster a model's rows again under other settings, as a new run. Cluster ids are carried over.

    ``scale`` is fixed anew by the rows that the model has. ``"none"`` removes the scale or the window.
    """
    retuning = Retuning(amount(eps), min_samples, scale, amount(window))
    outputs = Outputs(*map(spelled, (labels, changes, events, clusters)))
    outputs.check(local_path(model, table))
    with open_model(model, table, writing=True, scheduler=scheduler, wait=wait) as opened:
        if table is not None and retuning.gives_window and opened.settings.layout.time is None:
            raise ValueError("a table's rows have no order of arrival, so --window needs a model with --time")
        return revising.retune(opened, retuning, outputs, dry_run)
