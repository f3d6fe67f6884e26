"""One refresh, in one transaction."""

from collections.abc import Sequence

from densetide.jobs import refresh as refreshing
from densetide.jobs.outputs import Outputs
from densetide.jobs.summary import Summary
from densetide.model.options import ModelOptions, RowOptions
from densetide.model.settings import Settings
from densetide.warehouse.connecting import transaction
from densetide.warehouse.opening import open_results
from densetide.warehouse.source import Source


def refresh(
    url: str,
    table: str,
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
    allow_purge: bool = False,
    dry_run: bool = False,
    wait: float = 60.0,
    decimal: str | None = None,
    dates: str | None = None,
) -> Summary:
    """Bring the clusters of a table up to date with its inserts, corrections and deletes.

    The results go to ``T_clusters``, ``T_cluster_summary`` and ``T_cluster_events``, their history to
    ``T_cluster_runs`` and ``T_cluster_past``, and the model to ``T_cluster_state``, all in one transaction.
    The first run stores the settings, so later runs need only ``url`` and ``table``.

    Parameters
    ----------
    url
        ``duckdb:///file``, ``sqlite:///file`` or ``postgresql://user@host/database``.
    table
        A table or view, as ``name`` or ``schema.name``. It is only read.
    id
        Its key.
    columns, lat, lon
        The columns to cluster, or a latitude and a longitude in degrees.
    metric, eps, min_samples, window
        As for ``IncrementalDBSCAN``. ``eps`` is chosen from the data if left out; ``window`` needs ``time``.
    scale
        ``"standard"`` or ``"minmax"``, fixed by the first run.
    weight, time
        The columns of row weights and of times.
    keep_runs
        How many runs can be undone, or have their labels looked up (30). It is remembered.
    allow_purge
        Allow a run that removes more than half of the rows.
    dry_run
        Work out what would change, and write nothing.
    wait
        How many seconds to wait for another run to finish.
    decimal, dates
        For columns of text that leave it open: ``"point"`` or ``"comma"``; ``"dmy"`` or ``"mdy"``.

    Returns
    -------
    Summary
        What ``densetide warehouse --json`` prints: counts of rows and clusters, and the ``events``.

    Raises
    ------
    ValueError
        For bad settings or rows, a lock that stays taken, or any error of the database.
    """
    rows, options = RowOptions.among(locals()), ModelOptions(eps, min_samples, window, keep_runs)
    with transaction(url, table, wait) as (database, relation):
        results = open_results(database, relation, lambda: Settings.first(rows, options))
        model = results.model
        model.adopt(model.settings.reconcile(rows, options))
        source = Source(database, relation, model.settings)
        results.source_key = source.key
        return refreshing.refresh(source, model, Outputs(), refreshing.Guards(allow_purge, dry_run))
