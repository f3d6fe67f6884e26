"""Turn a request into rows to add and rows to remove. Nothing is changed here, so errors are safe."""

from dataclasses import dataclass

import numpy as np

from densetide.core.errors import RowError
from densetide.core.id_index import ABSENT, last_rows, rows_of
from densetide.core.ids import Ids
from densetide.exact.batch import Batch
from densetide.exact.changes import Counts
from densetide.exact.ledger import GONE
from densetide.exact.store import Store

NO_ROWS = np.empty(0, np.int64)


@dataclass(slots=True)
class Plan:
    added: Batch
    replaced: np.ndarray  # for each added row, the row that it corrects, or ABSENT
    removed: np.ndarray  # every row that goes: deleted, corrected or expired
    counts: Counts
    latest: float  # the newest time that the model will have seen


def without_repeats(batch: Batch) -> Batch:
    """Drop rows that are sent twice; refuse an id that is on two different rows."""
    last = last_rows(batch.ids)
    if last is None:
        return batch
    if not (same := batch.equals(batch.take(last))).all():
        row = int(same.argmin())
        raise RepeatedIdError(batch.ids, row, int(last[row]))
    return batch.take(np.flatnonzero(last == np.arange(len(batch))))


class RepeatedIdError(RowError):
    def __init__(self, ids: Ids, row: int, again: int) -> None:
        self.again, self.spelled = again, ids.spell(row)
        super().__init__(row, f"id {self.spelled} is also on row {again}, with other values")

    def __reduce__(self) -> tuple[type, tuple[int, str]]:
        return RowError, (self.row, self.problem)


def plan_batch(store: Store, batch: Batch, delete: Ids | None, whole: bool, latest: float) -> Plan:
    """With ``whole``, the batch is the whole table, and every other row is deleted."""
    replaced = store.find(batch.ids) if store.living and len(batch) else np.full(len(batch), ABSENT)
    deleted, unknown = (NO_ROWS, 0) if delete is None else _find_deleted(store, batch, delete)
    known = np.flatnonzero(replaced != ABSENT)
    if whole:
        absent = store.ledger.part_of[: store.count] != GONE
        absent[replaced[known]] = False
        deleted = np.flatnonzero(absent)

    unchanged = (
        known[batch.take(known).equals(store.all_rows().take(replaced[known]))] if len(known) else NO_ROWS
    )
    if len(unchanged):
        kept = np.delete(np.arange(len(batch)), unchanged)
        batch, replaced = batch.take(kept), replaced[kept]
    corrected = replaced[replaced != ABSENT] if len(known) else NO_ROWS
    removed = np.concatenate([deleted, corrected]) if len(corrected) else deleted
    counts = Counts(len(batch) - len(corrected), len(corrected), len(deleted), 0, len(unchanged), unknown)
    plan = Plan(batch, replaced, removed, counts, latest)
    return plan if store.times is None else _slide_window(store, plan)


def _find_deleted(store: Store, batch: Batch, delete: Ids) -> tuple[np.ndarray, int]:
    if len(batch) and len(delete) and (row := int(rows_of(batch.ids, delete).max())) != ABSENT:
        raise RowError(
            row, f"id {batch.ids.spell(row)} is also among the ids to delete; send it one way only"
        )
    found = store.find(delete)
    rows = found[found != ABSENT]
    unknown = len(found) - len(rows)
    if len(rows) > 1:
        rows.sort()
        rows = rows[np.append(True, rows[1:] != rows[:-1])]
    return rows, unknown


def _slide_window(store: Store, plan: Plan) -> Plan:
    """Remove the rows that the batch pushes out of the window, and leave out those that arrive too old."""
    assert store.times is not None and store.settings.span is not None
    batch, new = plan.added, plan.replaced == ABSENT
    times = batch.times
    if times is None:  # the window counts rows, and a correction keeps its place in line
        times = np.where(new, max(plan.latest, 0) + np.cumsum(new), store.times[plan.replaced])
    latest = float(times.max(initial=plan.latest))
    cutoff = latest - store.settings.span
    due = store.expiry.due(cutoff)
    due = np.setdiff1d(due[store.ledger.part_of[due] != GONE], plan.removed, assume_unique=True)
    fresh = np.flatnonzero(times > cutoff)
    inserted = int(new[fresh].sum())
    counts = plan.counts._replace(
        inserted=inserted, corrected=len(fresh) - inserted, expired=len(due) + len(batch) - len(fresh)
    )
    added = Batch(batch.coordinates, batch.ids, batch.weights, times).take(fresh)
    return Plan(added, plan.replaced[fresh], np.concatenate([plan.removed, due]), counts, latest)
