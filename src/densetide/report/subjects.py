"""What a page shows, read from either engine. Nothing here knows how it is drawn."""

import json
from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from densetide.core.events import Events
from densetide.core.ids import Ids
from densetide.core.metrics import Space
from densetide.core.table import Table
from densetide.exact.changes import Changes
from densetide.exact.engine import ExactEngine
from densetide.model.checkpoints import MOST_CHECKPOINTS, Checkpoint
from densetide.model.engines import restore_engine
from densetide.model.model import Model
from densetide.model.rows import StoredRows
from densetide.model.saving import Saved
from densetide.model.stream import Journal, StoredStream
from densetide.report.sampling import sample
from densetide.report.views import Views, last_changes, views_of
from densetide.report.words import counted, number, shortened
from densetide.stream.engine import StreamEngine
from densetide.stream.leaders import living

_ROWS, _MINIS, _MICROS = 100_000, 50_000, 20_000
_ID_BYTES = 3_000_000


@dataclass
class Dots:
    coordinates: np.ndarray
    labels: np.ndarray
    details: dict[str, np.ndarray] = field(default_factory=dict)  # for the hover, by caption


class Refresh(NamedTuple):
    old: Dots
    batch: Dots
    merged: Dots
    intersects: np.ndarray
    totals: list[int]  # as in ``Views``
    is_sample: bool


@dataclass
class Subject:
    engine: str
    clock: str  # what ``now`` and a cluster's birth are counted in
    now: int
    measure: str  # what a cluster's size is counted in
    figures: dict[str, str]
    settings: dict[str, Any]
    space: Space
    columns: list[str]
    clusters: Table
    sizes: np.ndarray
    events: Events
    history: list[Checkpoint]
    dots: Dots
    caption: str
    micros: Dots | None = None
    refresh: Refresh | None = None


def subject_of(
    model: Model | StoredStream | ExactEngine | StreamEngine,
    changes: Changes | None = None,
    saved: Saved | Journal | None = None,
) -> Subject:
    """Of a stored model, or of an estimator's engine.

    An engine may come with the ``changes`` of its latest batch, and with what was ``saved`` beside it.
    """
    if isinstance(model, Model):
        return _model_subject(model)
    if isinstance(model, StoredStream):
        return subject_of(model.engine, changes, model.journal)
    if isinstance(model, StreamEngine):
        if changes is not None:
            raise ValueError("a stream has no batches to compare, so plot takes no changes")
        with model.lock:
            return _stream_subject(model, saved.history if isinstance(saved, Journal) else [])
    with model.reading():
        views = None if changes is None else views_of(model, changes)
        if not isinstance(saved, Saved):
            return _exact_subject(model, views)
        stored = saved.model()[0]
        if changes is None and model.version.counters == saved.head.counters:
            views = _last_views(stored, model, saved.rows.oldest_first())
        return _with_runs(_exact_subject(model, views), stored)


def _model_subject(model: Model) -> Subject:
    """A stored model's clusters, its runs, and the views of the last one."""
    if not model.table.is_whole:
        raise ValueError("a report needs all rows on one machine; export --labels, and plot a region of them")
    rows = model.all_rows_at(model.head.run).clustered().oldest_first()
    engine = restore_engine(model.head, rows)
    subject = _exact_subject(engine, _last_views(model, engine, rows))
    events = Events(event for entry in model.log(model.head.run or 1) for event in entry.run.events)
    return replace(_with_runs(subject, model), events=events)


def _last_views(model: Model, engine: ExactEngine, rows: StoredRows) -> Views | None:
    """Those of the last run, if it was a batch. ``rows`` are the engine's, oldest first."""
    head = model.head
    if head.run > head.oldest and model.log(head.run)[0].run.kind in ("refresh", "merge"):
        return views_of(engine, last_changes(model, rows))
    return None


def _with_runs(subject: Subject, model: Model) -> Subject:
    """With what the engine does not know: the model's timeline, and the kind of its scale."""
    log = model.log(max(model.head.run - MOST_CHECKPOINTS, 0) + 1)
    settings = subject.settings | {"scale": model.settings.scale}
    return replace(subject, settings=settings, history=[Checkpoint.after(entry) for entry in log])


def _exact_subject(engine: ExactEngine, views: Views | None) -> Subject:
    with engine.reading() as store:
        rows = store.living_rows()
        labels = store.labels(rows)
        chosen = sample(labels, _ROWS, engine.width)
        ids = _spell_ids(store.ids.take(rows[chosen]))
        drawn = rows[chosen[: len(ids)]]
        kinds = np.where(store.ledger.is_core[drawn], "yes", "no")
        dots = Dots(store.coordinates[drawn], store.labels(drawn), {"Id": ids, "Core": kinds})
        refresh = None
        if views:
            both = np.append(views.old_rows, views.new_rows)
            old, new = np.split(places := store.coordinates[rows[both]], [len(views.old_rows)])
            panels = Dots(old, views.old_labels), Dots(new, views.own_labels), Dots(places, labels[both])
            refresh = Refresh(*panels, views.intersects, views.totals.tolist(), len(both) < len(rows))
    clusters, batches = engine.clusters(), engine.version.counters.batches
    caption = "Each dot is a row; noise is grey."
    if len(drawn) < len(rows):
        caption += (
            f" This is a random sample of {len(drawn):,} of the {len(rows):,} rows, in which small clusters"
            " are favoured. Counts and the table cover every row."
        )
    return Subject(
        engine="Exact DBSCAN",
        clock="Batch",
        now=batches,
        measure="Rows",
        figures={
            "Rows": f"{len(rows):,}",
            "Clusters": f"{len(clusters):,}",
            "Noise": f"{np.count_nonzero(labels < 0) / max(len(rows), 1):.1%}",
            "Batches": f"{batches:,}",
        },
        settings=engine.settings.facts(),
        space=engine.settings.space,
        columns=_column_names(engine, engine.settings.space),
        clusters=clusters,
        sizes=clusters["size"],
        events=engine.events,
        history=[],
        dots=dots,
        caption=caption,
        refresh=refresh,
    )


def _spell_ids(ids: Ids) -> np.ndarray:
    """As text, since a browser rounds large integers; and only as many as the page has room for."""
    spelled = [shortened(str(name), 80) for name in ids.to_arrow().to_pylist()]
    # In a script, each of <>&' takes six bytes.
    lengths = [len(json.dumps(name)) + 1 + 5 * sum(map(name.count, "<>&'")) for name in spelled]
    return np.array(spelled[: np.cumsum(lengths).searchsorted(_ID_BYTES)], object)


def _stream_subject(engine: StreamEngine, history: list[Checkpoint]) -> Subject:
    (memory, outcome), minis, clusters = engine.recluster(), engine.leaders(), engine.clusters()
    space, held = memory.choice.space, memory.leaders
    micros = living(held)[0]
    children = held.micros["children"][micros]
    parents = np.repeat(np.arange(len(micros)), children)
    micro_weights = np.bincount(parents, minis["weight"], len(micros))
    micro_labels = minis["cluster"][np.lexsort((minis["weight"], parents))[np.cumsum(children) - 1]]
    small, large = np.argsort(minis["weight"])[-_MINIS:], np.argsort(micro_weights)[-_MICROS:]
    caption = (
        "The stream keeps leaders, not rows. Each dot is a mini-micro leader, and each ring a micro leader;"
        " the heavier, the larger. Those in no cluster are grey."
    )
    if len(small) < len(minis) or len(large) < len(micros):
        caption += (
            f" Only the heaviest are drawn: {counted(len(small), 'dot')} and {counted(len(large), 'ring')}."
        )
    in_force = dict(zip(("eps", "min_weight"), engine.parameters(), strict=True)) if engine.memory else {}
    span, forgetting = engine.settings.memory
    facts = engine.settings.facts() | in_force | {forgetting: span}
    return Subject(
        engine="LeaDen-Stream",
        clock="Rows learned",
        now=memory.rows,
        measure="Weight",
        figures={
            "Rows learned": f"{memory.rows:,}",
            "Clusters": f"{len(clusters):,}",
            "Micro leaders": f"{len(micros):,}",
            "Mini-micro leaders": f"{len(minis):,}",
            "Weight held": number(round(float(outcome.weights.sum()), 1)),
        },
        settings={
            name: facts[name] for name in ("eps", "min_weight", forgetting, "metric", "scale", "valley")
        },
        space=space,
        columns=_column_names(engine, space),
        clusters=clusters,
        sizes=clusters["weight"],
        events=engine.events,
        history=history,
        dots=Dots(
            minis["centre"][small],
            minis["cluster"][small],
            {"Weight": minis["weight"][small], "Dense": np.where(minis["is_dense"][small], "yes", "no")},
        ),
        caption=caption,
        micros=Dots(
            space.unproject(held.centres[micros[large]]),
            micro_labels[large],
            {"Weight": micro_weights[large], "Mini-micro leaders": children[large]},
        ),
    )


def _column_names(engine: ExactEngine | StreamEngine, space: Space) -> list[str]:
    if engine.columns:
        return [shortened(name, 60) for name in engine.columns]
    if space.metric == "haversine":
        return ["latitude", "longitude"]
    return [f"column {axis}" for axis in range(engine.width)]
