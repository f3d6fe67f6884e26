"""What a run did to a cluster, and which rows made it do so."""

from collections.abc import Iterator
from dataclasses import dataclass, field
from functools import partial, reduce

import numpy as np

from densetide.core.events import Event
from densetide.core.id_index import contains, rows_of
from densetide.core.ids import Ids
from densetide.core.results import Result
from densetide.exact.ledger import GONE
from densetide.jobs.causes import Causes, Comparison
from densetide.jobs.lookback import cluster_history
from densetide.model.delta import Delta
from densetide.model.explaining import have_expired, spell_ids
from densetide.model.explanation import Id, listed
from densetide.model.model import Model
from densetide.model.rows import NO_ROWS, StoredRows
from densetide.model.runs import Run
from densetide.report.words import counted, deed

_LISTED = 30
_CHANGES = ("inserted", "corrected", "deleted", "expired")
_EFFECTS = {
    "born": "The birth came from",
    "died": "The death came from",
    "merged": "The merge was bridged by",
    "split": "The split was cut by",
}


@dataclass(frozen=True, eq=False)
class EventExplanation(Result):
    """An event, and the ids of the rows whose change made it: all in ``rows``, and again by their change."""

    kind: str
    cluster: int
    others: list[int]
    size: float
    rows: list[Id] = field(default_factory=list)
    inserted: list[Id] = field(default_factory=list)
    corrected: list[Id] = field(default_factory=list)
    deleted: list[Id] = field(default_factory=list)
    expired: list[Id] = field(default_factory=list)
    promoted: list[Id] = field(default_factory=list)  # rows that stayed in place, which those made core
    demoted: list[Id] = field(default_factory=list)  # or left no longer core

    def lines(self, run: int) -> Iterator[str]:
        yield f"In run {run}, cluster {deed(self.kind, self.cluster, self.others)}."
        if self.rows:
            yield f"{_EFFECTS[self.kind]} {counted(len(self.rows), 'row')}:"
        yield from (f"  {change}: {listed(self[change], _LISTED)}" for change in _CHANGES if self[change])
        for rows, effect in ((self.promoted, "became"), (self.demoted, "ceased to be")):
            if rows:
                yield f"Through that, {counted(len(rows), 'row')} {effect} core: {listed(rows, _LISTED)}"


@dataclass(frozen=True, eq=False)
class ClusterExplanation(Result):
    """As a string, it is the explanation in words."""

    cluster: int
    run: int
    cause: str  # rows, retune or undo
    size_before: int
    size_after: int
    events: list[EventExplanation]  # those of the run that name the cluster
    rows: list[Id]  # that made any of them
    settings: dict[str, list[object]]  # each that the run changed: before and after
    restores: int | None  # for an undo: the run that it went back to

    def __str__(self) -> str:
        lines = [line for event in self.events for line in event.lines(self.run)]
        if not (self.size_before or self.size_after):
            return f"Cluster #{self.cluster} did not exist just before or after run {self.run}."
        if not lines:
            lines.append(f"Run {self.run} had no event for cluster #{self.cluster}.")
        if self.cause == "undo":
            lines.append(f"That run was an undo, which went back to run {self.restores}.")
        elif self.cause == "retune":
            changes = (
                f"{name} from {old or 'none'} to {new or 'none'}"
                for name, (old, new) in self.settings.items()
            )
            lines.append(f"That run was a retune, which changed {', '.join(changes) or 'the scale'}.")
        if self.events and self.cause != "rows":
            lines.append(f"The cause was the {self.cause}, not any one row.")
        sizes = f"{counted(self.size_before, 'row')} before the run, and {self.size_after:,} after"
        return "\n".join([*lines, f"#{self.cluster} had {sizes}."])


def explain_cluster(model: Model, cluster: int, run: int | None) -> ClusterExplanation:
    """Without a run, it is that of the cluster's latest event."""
    history = cluster_history(model, cluster)
    if run is None and not history.events:
        raise ValueError(f"the log of {model.store.name} has no event for cluster {cluster}; give --run")
    run = history.events[-1].run if run is None else run
    _require_both_sides(model, run)
    facts, sizes = model.log(run, run)[0].run, dict(history.sizes)
    events = [event for event in facts.events if cluster in (event.cluster, *event.others)]
    cause, settings = _cause(model, facts)
    if cause != "rows" or not events:
        explained = [_event(event) for event in events]
    elif run == 1:
        explained = [_first_birth(model, event) for event in events]
    else:
        explained = _explain_events(model, run, events)
    rows = sorted({row for event in explained for row in event.rows})
    before, after = sizes.get(run - 1, 0), sizes.get(run, 0)
    return ClusterExplanation(cluster, run, cause, before, after, explained, rows, settings, facts.restores)


def _require_both_sides(model: Model, run: int) -> None:
    model.require_kept(run)
    try:
        model.require_kept(max(run - 1, 1))
    except ValueError as error:
        raise ValueError(f"run {run} is explained by comparing it with the run before, but {error}") from None


def _cause(model: Model, run: Run) -> tuple[str, dict[str, list[object]]]:
    """What kind of change a run was, and the settings that it changed. Python may retune before it saves."""
    if run.run == 1 or run.kind not in ("undo", "retune", "save"):
        return "rows", {}
    earlier = model.log(run.run - 1, run.run - 1)[0].run
    names = [name for name in ("eps", "min_samples", "window", "scale") if earlier[name] != run[name]]
    settings = {name: [earlier[name], run[name]] for name in names}
    return run.kind if run.kind != "save" else "retune" if settings else "rows", settings


def _event(event: Event, **rows: list[Id]) -> EventExplanation:
    return EventExplanation(event.kind, event.cluster, list(event.others), event.size, **rows)


def _sorted_ids(model: Model, ids: Ids) -> list[Id]:
    return sorted(spell_ids(ids, model.table.has_text_ids))


def _first_birth(model: Model, event: Event) -> EventExplanation:
    members = [rows.ids.take(np.flatnonzero(rows.labels == event.cluster)) for rows in model.rows_at(1)]
    ids = _sorted_ids(model, Ids.joined(members))
    return _event(event, rows=ids, inserted=ids)


def _explain_events(model: Model, run: int, events: list[Event]) -> list[EventExplanation]:
    delta, settings = Delta.net(model.change(run - 1, run)), model.head_at(run).settings.clustering
    after = reduce(StoredRows.followed_by, (rows.among(delta.ids) for rows in model.rows_at(run)), NO_ROWS)
    before = delta.stayed(after)[1].followed_by(delta.removed())
    explained = []
    for event in events:
        if event.kind in ("born", "merged"):
            turn, comparison = "promoted", Comparison(settings, partial(model.rows_at, run), after, before)
        else:
            turn, comparison = "demoted", Comparison(settings, partial(model.rows_at, run - 1), before, after)
        causes = comparison.causes(event)
        ids = _by_change(model, run, delta, causes) | {"rows": causes.rows, turn: causes.turned}
        explained.append(_event(event, **{name: _sorted_ids(model, each) for name, each in ids.items()}))
    return explained


def _by_change(model: Model, run: int, delta: Delta, causes: Causes) -> dict[str, Ids]:
    is_gone = delta.after[rows_of(delta.ids, causes.rows)] == GONE
    was_there = contains(delta.old.ids, causes.rows)
    gone = delta.removed().among(causes.rows.take(np.flatnonzero(is_gone)))
    is_expired = have_expired(model, run, gone)
    return {
        "inserted": causes.rows.take(np.flatnonzero(~was_there)),
        "corrected": causes.rows.take(np.flatnonzero(was_there & ~is_gone)),
        "deleted": gone.where(~is_expired).ids,
        "expired": gone.where(is_expired).ids,
    }
