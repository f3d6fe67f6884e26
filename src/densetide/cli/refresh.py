from typing import Annotated

import typer

from densetide.cli import options as shared
from densetide.cli.options import Text, flag, option
from densetide.cli.output import check_json, progress_bar, say, show


def refresh(
    state: Annotated[
        str, option("Where the model is kept. The first run makes it and stores the settings.", "PATH")
    ],
    inputs: Annotated[
        list[str] | None, typer.Argument(metavar="INPUT...", help="Files, or - for standard input.")
    ] = None,
    id: shared.Id = None,
    columns: shared.Columns = None,
    lat: shared.Lat = None,
    lon: shared.Lon = None,
    metric: shared.Metric = None,
    scale: shared.Scale = None,
    weight: shared.Weight = None,
    time: shared.Time = None,
    eps: shared.Eps = None,
    min_samples: shared.MinSamples = None,
    window: shared.Window = None,
    snapshot: Annotated[
        bool, flag("--snapshot", "The input is the whole table: remove the ids that it lacks.")
    ] = False,
    op: Annotated[
        Text, option("The input is a change log, and this column says insert, update or delete.", "COL")
    ] = None,
    delete: Annotated[Text, option("A file of ids to remove.", "FILE")] = None,
    allow_purge: shared.AllowPurge = False,
    dry_run: shared.DryRun = False,
    labels: Annotated[
        Text,
        option("Write id, cluster, is_core for every row (.csv, .jsonl, .parquet or -).", "OUT", "Output"),
    ] = None,
    changes: Annotated[
        Text, option("Write id, before, after for the rows whose cluster changed.", "OUT", "Output")
    ] = None,
    report: shared.Report = None,
    json: shared.Json = False,
    scheduler: Annotated[
        Text,
        option(
            "Run on Dask: local, or a scheduler's address. The state is then a folder.", "ADDRESS", "Dask"
        ),
    ] = None,
    partitions: Annotated[int | None, option("How many partitions to start with.", "N", "Dask")] = None,
    encoding: shared.Encoding = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    delimiter: shared.Delimiter = None,
    sheet: shared.Sheet = None,
    format: shared.Format = None,
) -> None:
    """Add, correct and remove rows, and get DBSCAN's exact clusters with lasting ids."""
    given = dict(locals())
    from densetide.jobs import refresh as job
    from densetide.jobs.options import RowOptions
    from densetide.jobs.summary import describe_refresh
    from densetide.jobs.table import ModelOptions

    check_json(json, labels, changes)
    if partitions is not None and scheduler is None:
        raise ValueError("--partitions needs --scheduler")
    rows, model = RowOptions.among(given), ModelOptions(eps, min_samples, window)
    request = job.Refresh(
        inputs or [], state, rows, model, snapshot, delete, allow_purge, dry_run, labels, changes, report
    )
    with progress_bar(labels, changes):
        if scheduler is None:
            facts = job.refresh(request)
        else:
            from densetide.distributed.job import refresh_on_dask

            facts = refresh_on_dask(request, scheduler, partitions) | {"outputs": request.outputs}
    for path in facts["skipped"]:
        say(f"Skipped {path}: its rows were already applied")
    show(facts, describe_refresh, json)
