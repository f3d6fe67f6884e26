"""One refresh, in one transaction."""

from collections.abc import Sequence
from typing import Any

from densetide.jobs.summary import refresh_facts
from densetide.jobs.table import ClusteredTable, ModelOptions
from densetide.model.options import RowOptions
from densetide.runtime.threads import announce
from densetide.warehouse.connecting import transaction
from densetide.warehouse.results import Results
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
    allow_purge: bool = False,
    dry_run: bool = False,
    wait: float = 60.0,
    decimal: str | None = None,
    dates: str | None = None,
) -> dict[str, Any]:
    """Bring the clusters of a table up to date with its inserts, corrections and deletes.

    The results go to ``T_clusters``, ``T_cluster_summary`` and ``T_cluster_events``, and the model to
    ``T_cluster_state``, all in one transaction. The first run stores the settings, so later runs need
    only ``url`` and ``table``.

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
    dict
        What ``densetide warehouse --json`` prints: counts of rows and clusters, and the ``events``.

    Raises
    ------
    ValueError
        For bad settings or rows, a lock that stays taken, or any error of the database.
    """
    columns = columns if columns is None or isinstance(columns, str) else ",".join(columns)
    rows = RowOptions.among(locals())
    with transaction(url, table, wait) as (database, relation):
        announce("loading the state")
        results = Results(database, relation)
        clustered = ClusteredTable(results.state.load(), rows, ModelOptions(eps, min_samples, window))
        if clustered.engine.settings.window is not None and clustered.layout.time is None:
            raise ValueError("a table's rows have no order of arrival, so --window needs --time")
        _drop_marks(clustered)
        results.claim(clustered)
        announce("reading")
        source = Source(database, relation, clustered.layout, clustered.dialect)
        were_blank = clustered.blank
        found = source.read()
        announce("clustering")
        changes = clustered.apply(found, snapshot=True, allow_purge=allow_purge)
        facts = refresh_facts(clustered, changes, dry_run) | {"read": len(found)}
        if not dry_run:
            announce("writing")
            results.write(clustered, changes, were_blank, source.key)
            database.execute("COMMIT")
        return facts


def _drop_marks(table: ClusteredTable) -> None:
    """A state that was made with ``--updated-at`` holds a mark for each row, which nothing reads."""
    notes = table.engine.notes
    notes.facts.pop("updated_at", None)
    notes.arrays = {name: array for name, array in notes.arrays.items() if not name.startswith("seen")}
