from typing import Annotated

import typer

from densetide.cli import options as shared
from densetide.cli.options import Text, option
from densetide.cli.output import keywords, progress_bar, show


def warehouse(
    url: Annotated[
        str,
        typer.Argument(
            metavar="URL", help="duckdb:///FILE, sqlite:///FILE or postgresql://USER@HOST/DATABASE."
        ),
    ],
    table: Annotated[str, option("The table or view to cluster, as NAME or SCHEMA.NAME.", "T")],
    id: Annotated[Text, option("The table's key.", "COL", "Rows")] = None,
    columns: shared.Columns = None,
    lat: shared.Lat = None,
    lon: shared.Lon = None,
    metric: shared.Metric = None,
    scale: shared.Scale = None,
    weight: shared.Weight = None,
    time: shared.Time = None,
    eps: shared.Eps = None,
    min_samples: shared.MinSamples = None,
    window: Annotated[Text, option("Keep only so much of the latest --time (30d).", "W", "Model")] = None,
    keep_runs: shared.KeepRuns = None,
    allow_purge: shared.AllowPurge = False,
    dry_run: shared.DryRun = False,
    wait: shared.Wait = 60.0,
    json: shared.Json = False,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
) -> None:
    """Keep a database table's clusters up to date, in T_clusters, T_cluster_summary and T_cluster_events."""
    given = keywords(locals())
    from densetide.cli.describing import describe_run
    from densetide.warehouse import refresh

    with progress_bar():
        facts = refresh(**given)
    show(facts, describe_run, json)
