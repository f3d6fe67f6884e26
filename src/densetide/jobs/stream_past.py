"""What a stream can tell of its past, which is its checkpoints, and what it can export."""

from dataclasses import dataclass, replace
from datetime import datetime
from typing import NamedTuple

from densetide.core.events import Events
from densetide.core.results import Result
from densetide.io import write_table
from densetide.jobs.outputs import Outputs
from densetide.model.stream import StoredStream


@dataclass(frozen=True, eq=False)
class StreamCheckpoint(Result):
    """The clusters after so many rows. The counts are of all events since the checkpoint before."""

    rows: int
    time: datetime | None  # when they were learned
    clusters: int
    born: int
    died: int
    merged: int
    split: int
    events: Events  # the largest


@dataclass(frozen=True, eq=False)
class StreamHistory(Result):
    rows: int  # learned by now
    checkpoints: list[StreamCheckpoint]
    engine: str = "stream"


class Weight(NamedTuple):
    rows: int
    size: float


class CheckpointEvent(NamedTuple):
    rows: int  # of the first checkpoint after it
    kind: str
    cluster: int
    others: tuple[int, ...]
    size: float


@dataclass(frozen=True, eq=False)
class StreamClusterHistory(Result):
    cluster: int
    alive: bool
    events: list[CheckpointEvent]  # those that name it, among each checkpoint's largest
    sizes: list[Weight]  # at each checkpoint that noted it, and now
    engine: str = "stream"


@dataclass(frozen=True, eq=False)
class StreamExported(Result):
    rows: int  # learned by now
    outputs: list[str]
    engine: str = "stream"


def history(stream: StoredStream) -> StreamHistory:
    checkpoints = [
        StreamCheckpoint(each.at, each.time, each.clusters, **each.counts, events=Events(each.events))
        for each in stream.journal.history
    ]
    return StreamHistory(stream.engine.rows, checkpoints)


def cluster_history(stream: StoredStream, name: str, cluster: int) -> StreamClusterHistory:
    roster, checkpoints = stream.engine.recluster()[0].roster, stream.journal.history
    if not 0 <= cluster < roster.next_id:
        ids = f"its ids run from 0 to {roster.next_id - 1}" if roster.next_id else "it has had none"
        raise ValueError(f"{name} has had no cluster {cluster}: {ids}")
    events = [
        CheckpointEvent(each.at, *event)
        for each in checkpoints
        for event in each.events
        if cluster == event.cluster or cluster in event.others
    ]
    sizes = {each.at: each.sizes[cluster] for each in checkpoints if cluster in each.sizes}
    if alive := cluster in roster.ids:
        sizes[stream.engine.rows] = roster.weights[roster.ids == cluster].item()
    return StreamClusterHistory(cluster, alive, events, [Weight(*pair) for pair in sizes.items()])


def export(stream: StoredStream, name: str, outputs: Outputs, *, of_the_past: bool) -> StreamExported:
    if of_the_past or replace(outputs, clusters=None).paths:
        raise ValueError(
            f"{name} is a stream's state, which keeps a summary and no rows or runs, so all that it can export "
            "is --clusters, as they are now. densetide stream writes --labels and --events as the rows come"
        )
    assert outputs.clusters
    table = stream.engine.clusters().to_arrow()
    write_table(table.rename_columns(["cluster", *table.column_names[1:]]), outputs.clusters)
    return StreamExported(stream.engine.rows, outputs.paths)
