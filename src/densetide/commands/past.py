"""The commands that read a model's past: history and export."""

import os
from datetime import date, datetime
from typing import overload

from densetide.commands.opening import Location, local_path, open_model, spelled, stream_in
from densetide.jobs import lookback, stream_past
from densetide.jobs.lookback import ClusterHistory, Exported, History
from densetide.jobs.outputs import Outputs
from densetide.jobs.stream_past import StreamClusterHistory, StreamExported, StreamHistory


@overload
def history(
    model: Location, table: str | None = None, *, cluster: None = None
) -> History | StreamHistory: ...
@overload
def history(
    model: Location, table: str | None = None, *, cluster: int
) -> ClusterHistory | StreamClusterHistory: ...
def history(
    model: Location, table: str | None = None, *, cluster: int | None = None
) -> History | ClusterHistory | StreamHistory | StreamClusterHistory:
    """A model's runs; or one cluster's lineage, and its size after each run. A stream has checkpoints instead."""
    if stream := stream_in(model, table):
        if cluster is None:
            return stream_past.history(stream)
        return stream_past.cluster_history(stream, os.fspath(model), cluster)
    with open_model(model, table) as opened:
        return lookback.history(opened) if cluster is None else lookback.cluster_history(opened, cluster)


def export(
    model: Location,
    table: str | None = None,
    *,
    run: int | None = None,
    as_of: str | date | datetime | None = None,
    since: int | None = None,
    labels: Location | None = None,
    changes: Location | None = None,
    events: Location | None = None,
    clusters: Location | None = None,
) -> Exported | StreamExported:
    """Write a model as it was after a run, by default the last. It changes nothing.

    ``as_of`` picks the last run by then; a date alone means the end of that day, in UTC. ``changes`` and ``events``
    are those of that run or, with ``since``, all that came after run ``since``: the net change, to catch up from.
    Of a stream, only its ``clusters`` as they are now can be written.
    """
    outputs = Outputs(*map(spelled, (labels, changes, events, clusters)))
    if not outputs.paths:
        raise ValueError("say what to write: --labels, --changes, --events or --clusters")
    if run is not None and as_of is not None:
        raise ValueError("give --run or --as-of, not both")
    outputs.check(local_path(model, table))
    if stream := stream_in(model, table):
        of_the_past = any(option is not None for option in (run, as_of, since))
        return stream_past.export(stream, os.fspath(model), outputs, of_the_past=of_the_past)
    with open_model(model, table) as opened:
        return lookback.export(
            opened, run if as_of is None else lookback.run_as_of(opened, as_of), since, outputs
        )
