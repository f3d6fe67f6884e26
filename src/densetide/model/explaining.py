"""Why a row is core, border or noise, or is not clustered at all."""

import math
from collections.abc import Iterable
from dataclasses import replace
from functools import reduce
from typing import Any

import numpy as np

from densetide.core.clock import Clock, spell_time
from densetide.core.id_index import ABSENT, rows_of
from densetide.core.ids import Ids, read_ids
from densetide.core.units import WHOLE
from densetide.dbscan.clustering import NOISE
from densetide.exact.engine import ExactEngine
from densetide.exact.ledger import GONE
from densetide.exact.neighbours import NearestCores, distances, nearest_cores_in, neighbours_in
from densetide.exact.settings import Settings
from densetide.exact.store import Store
from densetide.model.explanation import Id, NearestCore, RowExplanation
from densetide.model.model import Model
from densetide.model.pieces import engines_of
from densetide.model.rows import BLANK, NO_ROWS, WAITING, StoredRows


def explain_in_model(model: Model, id: Any) -> RowExplanation:
    wanted, settings, as_text = _one_id(id), model.settings.clustering, model.table.has_text_ids
    for rows in model.table.parts():
        if len(row := rows.among(wanted)):
            return _explain(row, engines_of(model), settings, model.head.counters.clock, as_text)
    return _explain_absence(wanted, model, settings, model.store.name)


def explain_in_engine(engine: ExactEngine, id: Any, saved: Model | None) -> RowExplanation:
    """``saved`` is the model as it was last loaded or saved. Only it knows of blank rows, and of earlier runs."""
    wanted, settings = _one_id(id), engine.settings
    with engine.reading() as store:
        found = store.find(wanted)
        row = _rows_of(store, found[found != ABSENT])
        row = row or StoredRows.unclustered(engine.waiting, WAITING).among(wanted)
        for rows in saved.table.parts() if saved and not row else ():
            row = row or rows.where(rows.labels == BLANK).among(wanted)
        if row:
            return _explain(row, [engine], settings, engine.version.counters.clock, store.ids.is_text)
    return _explain_absence(wanted, saved, settings, "the model")


def _one_id(id: Any) -> Ids:
    if isinstance(id, bool) or not isinstance(id, (str, *WHOLE)):
        raise TypeError(f"give the id of one row, as an integer or a string, not {id!r}")
    return read_ids([str(id)])


def spell_ids(ids: Ids, as_text: bool) -> list[Id]:
    """As the model has them. A piece may have only integers among a model's text ids."""
    if as_text:
        return list(ids.as_text().to_arrow().to_pylist())
    return list((ids.as_integers()[0] if ids.is_text else ids).keys.tolist())


def _rows_of(store: Store, rows: np.ndarray) -> StoredRows:
    return StoredRows(store.all_rows().take(rows), rows, store.labels(rows), store.ledger.is_core[rows])


def _bare(id: Id, kind: str, settings: Settings) -> RowExplanation:
    return RowExplanation(id, kind, settings.eps, settings.min_samples, settings.space.metric)


def _explain(
    row: StoredRows, engines: Iterable[ExactEngine], settings: Settings, clock: Clock | None, as_text: bool
) -> RowExplanation:
    (id,), label, is_core = spell_ids(row.ids, as_text), int(row.labels[0]), bool(row.is_core[0])
    if label == BLANK:
        return _bare(id, "blank", settings)
    if label == WAITING:
        assert row.values.times is not None
        return replace(_bare(id, "waiting", settings), time=spell_time(row.values.times[0], clock))
    near, gaps, core = _surroundings(row, engines, settings, as_text)
    ids = spell_ids(near.ids, as_text)
    nearest_first = sorted(zip(gaps.tolist(), (other != id for other in ids), ids, strict=True))
    weight = math.fsum(near.values.weights_or_ones())
    return replace(
        _bare(id, "core" if is_core else "noise" if label == NOISE else "border", settings),
        cluster=label,
        weight=weight,
        lacking=0.0 if is_core else settings.min_samples - weight,
        neighbors=[other for _, _, other in nearest_first],
        distances=distances(settings.space, np.sort(gaps)).tolist(),
        nearest_core=core,
        touches=np.setdiff1d(near.labels[near.is_core], label).tolist(),
    )


def _surroundings(
    row: StoredRows, engines: Iterable[ExactEngine], settings: Settings, as_text: bool
) -> tuple[StoredRows, np.ndarray, NearestCore | None]:
    """A row's neighbours, their gaps and, unless it is one, its nearest core at any distance."""
    point, everywhere = settings.space.project(row.values.coordinates), settings.ball._replace(limit=math.inf)
    near, gaps, best, core = [], [], NearestCores.none(point), None
    for engine in engines:
        with engine.reading() as store:
            pairs = neighbours_in(store, row.values.coordinates)
            near.append(_rows_of(store, pairs.rows))
            gaps.append(pairs.gaps)
            if not row.is_core[0] and (found := nearest_cores_in(store, point, everywhere)).beat(best)[0]:
                (id,), distance = (
                    spell_ids(store.ids.take(found.rows), as_text),
                    distances(settings.space, found.gaps),
                )
                best, core = found, NearestCore(id, int(found.labels[0]), float(distance[0]))
    return reduce(StoredRows.followed_by, near, NO_ROWS), np.concatenate(gaps), core


def _explain_absence(wanted: Ids, model: Model | None, settings: Settings, name: str) -> RowExplanation:
    if model and (last := _last_change(model, wanted)):
        run, removed = last
        if len(removed):
            (id,) = spell_ids(wanted, model.table.has_text_ids)
            kind = "expired" if have_expired(model, run, removed)[0] else "deleted"
            is_undo = model.log(run, run)[0].run.kind == "undo"
            return replace(_bare(id, "undone" if is_undo else kind, settings), run=run)
    kept = ", and no run that is kept removed it" if model else ""
    raise ValueError(f"there is no row with the id {spell_ids(wanted, True)[0]} in {name}{kept}")


def _last_change(model: Model, wanted: Ids) -> tuple[int, StoredRows] | None:
    """The last kept run that changed a row; and the row as it was, if that run removed it."""
    for run in range(model.head.run, model.head.oldest, -1):
        for delta in model.change(run - 1, run):
            if (at := rows_of(delta.ids, wanted)[0]) != ABSENT:
                return run, delta.removed().among(wanted) if delta.after[at] == GONE else NO_ROWS
    return None


def have_expired(model: Model, run: int, removed: StoredRows) -> np.ndarray:
    """Which of the rows that a run removed left its window. The run's counts tell, unless it removed both ways."""
    head, facts, times = model.head_at(run), model.log(run, run)[0].run, removed.values.times
    span = head.settings.clustering.span
    if facts.kind == "retune" or span is None or times is None:
        return np.full(len(removed), facts.kind == "retune")
    is_outside = times <= head.window_end - span
    if facts.kind == "refresh" and not (facts.deleted and facts.expired):
        return np.where(removed.labels > BLANK, bool(facts.expired), is_outside)  # only those are counted
    return np.asarray(is_outside)
