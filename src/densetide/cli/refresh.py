from typing import Annotated

import typer

from densetide.cli import options as shared
from densetide.cli.options import Text, flag, option
from densetide.cli.output import check_json, keywords, progress_bar, show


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
    keep_runs: shared.KeepRuns = None,
    snapshot: Annotated[
        bool, flag("--snapshot", "The input is the whole table: remove the ids that it lacks.")
    ] = False,
    op: Annotated[
        Text, option("The input is a change log, and this column says insert, update or delete.", "COL")
    ] = None,
    delete: Annotated[Text, option("A file of ids to remove.", "FILE")] = None,
    allow_purge: shared.AllowPurge = False,
    dry_run: shared.DryRun = False,
    labels: shared.Labels = None,
    changes: shared.Changes = None,
    events: shared.Events = None,
    clusters: shared.Clusters = None,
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
    given = keywords(locals())
    given["inputs"] = inputs or []
    from densetide import commands
    from densetide.cli.describing import describe_run

    check_json(json, labels, changes, events, clusters)
    with progress_bar(labels, changes, events, clusters):
        facts = commands.refresh(**given)
    show(facts, describe_run, json)
