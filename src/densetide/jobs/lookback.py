"""A model's past: its runs, a cluster's lineage, and its tables as they were."""

from dataclasses import dataclass, replace
from datetime import UTC, date, datetime, time
from typing import NamedTuple

from densetide.core.results import Result
from densetide.jobs.outputs import Outputs
from densetide.model.model import Model
from densetide.model.runs import Entry, Run


@dataclass(frozen=True, eq=False)
class History(Result):
    runs: list[Run]
    oldest_run: int  # the earliest that can be exported, or gone back to


class Size(NamedTuple):
    run: int
    size: int


class RunEvent(NamedTuple):
    run: int
    kind: str
    cluster: int
    others: tuple[int, ...]
    size: float


@dataclass(frozen=True, eq=False)
class ClusterHistory(Result):
    cluster: int
    alive: bool
    events: list[RunEvent]  # all that name it
    sizes: list[Size]  # after each kept run in which it lived; before those, where a run noted it


@dataclass(frozen=True, eq=False)
class Exported(Result):
    run: int
    since: int
    outputs: list[str]


def history(model: Model) -> History:
    return History([entry.run for entry in model.log()], model.head.oldest_run)


def cluster_history(model: Model, cluster: int) -> ClusterHistory:
    if not 0 <= cluster < (made := model.head.counters.next_cluster):
        ids = f"its ids run from 0 to {made - 1}" if made else "it has had none"
        raise ValueError(f"{model.store.name} has had no cluster {cluster}: {ids}")
    log = model.log()
    events = [
        RunEvent(entry.run.run, *event)
        for entry in log
        for event in entry.run.events
        if cluster == event.cluster or cluster in event.others
    ]
    sizes = [Size(entry.run.run, size) for entry in log if (size := _size_after(model, entry, cluster))]
    return ClusterHistory(cluster, cluster in model.head.census.ids, events, sizes)


def _size_after(model: Model, entry: Entry, cluster: int) -> int:
    if entry.run.run >= model.head.oldest:
        census = model.head_at(entry.run.run).census
        return int(census.sizes[census.ids == cluster].sum())
    noted = {event.cluster: event.size for event in entry.run.events if event.kind != "died"} | dict(
        entry.largest
    )
    return int(noted.get(cluster, 0))


def run_as_of(model: Model, moment: str | date | datetime) -> int:
    """The last run by then. A time with no zone is in UTC, and a date alone means the end of that day."""
    if isinstance(moment, str):
        try:
            moment = (datetime if ":" in moment else date).fromisoformat(moment.strip())
        except ValueError:
            raise ValueError(
                f"--as-of takes a date such as 2024-03-31 or 2024-03-31T14:05Z, not {moment!r}"
            ) from None
    if not isinstance(moment, datetime):
        moment = datetime.combine(moment, time.max)
    moment = moment.replace(tzinfo=moment.tzinfo or UTC)
    timed = [(entry.run.run, entry.run.time) for entry in model.log() if entry.run.time]
    if not (earlier := [run for run, made in timed if made <= moment]):
        first = f"; its first was at {timed[0][1]:%Y-%m-%d %H:%M:%S} UTC" if timed else ""
        raise ValueError(
            f"{model.store.name} had had no run by {moment.astimezone(UTC):%Y-%m-%d %H:%M:%S} UTC{first}"
        )
    return earlier[-1]


def export(model: Model, run: int | None, since: int | None, outputs: Outputs) -> Exported:
    """Every refusal comes before any file is written. Events are kept for good, so they need no rows."""
    until = model.head.run if run is None else run
    needs_rows = bool(replace(outputs, events=None).paths)
    if run is not None and (needs_rows or not 1 <= run <= model.head.run):
        model.require_kept(run)
    first = max(until - 1, 0) if since is None else since
    if not 0 <= first <= until:
        raise ValueError(f"--since must be a run from 0 to {until}, not {first}")
    if outputs.changes and first:
        model.require_kept(first)
    outputs.write(model, first, until)
    return Exported(until, first, outputs.paths)
