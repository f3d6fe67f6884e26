"""Turn a request into rows to add and rows to remove. Nothing is changed here, so errors are safe."""

from dataclasses import dataclass, replace
from typing import NamedTuple, Protocol

import numpy as np

from densetide.core.errors import RowError
from densetide.core.id_index import ABSENT, contains, last_rows, rows_of
from densetide.core.ids import Ids
from densetide.exact.batch import Batch
from densetide.exact.changes import Counts
from densetide.exact.ledger import GONE
from densetide.exact.store import NOTHING, Store
from densetide.exact.window import confirms, window_end

NO_ROWS = np.empty(0, np.int64)
NO_TIME = -np.finfo(np.float64).max.item()


class Window(NamedTuple):
    """Where a model's window ends, and the rows that are dated too far past that to be believed yet."""

    end: float = NO_TIME
    waiting: Batch = NOTHING.rows


@dataclass(slots=True)
class Plan:
    added: Batch
    replaced: np.ndarray  # for each added row, the row that it corrects, or ABSENT
    removed: np.ndarray  # every row that goes: deleted, corrected or expired
    counts: Counts
    window: Window


class Held(Protocol):
    """The rows that a request is compared with: an engine's store, or a share of Dask's directory."""

    living: int

    def find(self, ids: Ids) -> np.ndarray: ...

    def all_rows(self) -> Batch: ...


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


def plan_batch(
    store: Store, batch: Batch, delete: Ids | None, whole: bool, window: Window, is_timed: bool
) -> Plan:
    """With ``whole``, the batch is the whole table, and every other row is deleted."""
    if store.times is None:
        return _compare(store, batch, delete, whole, window)
    if is_timed:
        return _plan_by_time(store, batch, delete, whole, window)
    return _plan_by_count(store, batch, delete, whole, window)


def _compare(store: Store, batch: Batch, delete: Ids | None, whole: bool, window: Window) -> Plan:
    absent = store.ledger.part_of[: store.count] != GONE if whole else None
    return compare(store, batch, delete, absent, window)


def compare(store: Held, batch: Batch, delete: Ids | None, absent: np.ndarray | None, window: Window) -> Plan:
    """The comparison by id. ``absent`` marks the rows that go unless the batch has them, and is overwritten."""
    replaced = store.find(batch.ids) if store.living and len(batch) else np.full(len(batch), ABSENT)
    deleted, unknown = (NO_ROWS, 0) if delete is None else _find_deleted(store, batch, delete)
    known = np.flatnonzero(replaced != ABSENT)
    if absent is not None:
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
    return Plan(batch, replaced, removed, counts, window)


def _find_deleted(store: Held, batch: Batch, delete: Ids) -> tuple[np.ndarray, int]:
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


def _plan_by_count(store: Store, batch: Batch, delete: Ids | None, whole: bool, window: Window) -> Plan:
    """A row's time is its place in line. A correction keeps its place, and a whole table is its own line."""
    assert store.times is not None
    plan, last_place = (
        _compare(store, batch, delete, whole, window),
        window.end if window.end > NO_TIME else 0,
    )
    if not whole:
        new = plan.replaced == ABSENT
        places = np.where(new, last_place + np.cumsum(new), store.times[plan.replaced])
        plan.added = replace(plan.added, times=places)
        return _slide(store, plan, float(places.max(initial=window.end)), whole)

    found = store.find(batch.ids)
    if len(known := np.flatnonzero(found != ABSENT)):  # number them so that most keep their place
        last_place = store.times[found[known[0]]] - known[0] - 1
    in_line = replace(batch, times=last_place + np.arange(1.0, len(batch) + 1))
    moved = _slide(
        store, _compare(store, in_line, delete, whole, window), float(last_place + len(batch)), whole
    )
    only_moved = int(np.count_nonzero(~contains(plan.added.ids, moved.added.ids)))
    moved.counts = moved.counts._replace(
        corrected=moved.counts.corrected - only_moved, unchanged=moved.counts.unchanged + only_moved
    )
    return moved


def _plan_by_time(store: Store, batch: Batch, delete: Ids | None, whole: bool, window: Window) -> Plan:
    """The rows that were waiting are judged again, with the batch. A whole table is judged by itself."""
    assert store.settings.span is not None
    sent = np.empty(0) if batch.times is None else batch.times
    waiting, withdrawn = NOTHING.rows if whole else window.waiting, 0
    if len(waiting):
        is_withdrawn = np.zeros(len(waiting), bool) if delete is None else contains(delete, waiting.ids)
        withdrawn = int(np.count_nonzero(is_withdrawn))
        waiting = waiting.take(np.flatnonzero(~is_withdrawn & ~contains(batch.ids, waiting.ids)))
        batch = waiting.followed_by(batch)
        batch = replace(batch, ids=store.conform(batch.ids))
    plan = _compare(store, batch, delete, whole, window)
    plan.counts = plan.counts._replace(unknown=plan.counts.unknown - withdrawn)
    if plan.added.times is None:
        plan.added = replace(plan.added, times=np.empty(0))
    assert plan.added.times is not None

    if whole:
        times, counts, held = sent, np.ones(len(sent)), np.empty(0)
    else:
        times, counts = _staying_times(store, plan, sent)
        held = times.max(keepdims=True) if counts.sum() > 1 else np.empty(0)  # a lone row was never confirmed
        times, counts = np.append(times, plan.added.times), np.append(counts, np.ones(len(plan.added)))
    end = window_end(times, counts, sent, held, store.settings.span) if len(times) else NO_TIME
    return _slide(store, plan, end, whole)


def _staying_times(store: Store, plan: Plan, sent: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
    """The times of the rows that the batch leaves alone, and how many rows each stands for.

    The newest stands for all, unless it may be gone, the batch may jump past it, or the batch could outweigh them.
    """
    assert store.times is not None and store.settings.span is not None
    count, newest = store.living - len(plan.removed), plan.window.end
    is_in_doubt = (
        count < 2 or not confirms(count, len(plan.added)) or (store.times[plan.removed] == newest).any()
    )
    if not is_in_doubt and sent.max(initial=newest) <= newest + store.settings.span:
        return np.array([newest]), np.array([count], float)
    is_staying = store.ledger.part_of[: store.count] != GONE
    is_staying[plan.removed] = False
    return store.times[: store.count][is_staying], np.ones(count)


def _slide(store: Store, plan: Plan, end: float, whole: bool) -> Plan:
    """Remove the rows that are outside the window that ends here, and leave out those that arrive so."""
    span, batch, old_end = store.settings.span, plan.added, plan.window.end
    assert store.times is not None and span is not None and batch.times is not None
    due = store.expiry.due(end - span)
    due = np.setdiff1d(due[store.ledger.part_of[due] != GONE], plan.removed, assume_unique=True)
    ahead = NO_ROWS
    if end < old_end:
        staying = np.setdiff1d(store.living_rows(), plan.removed, assume_unique=True)
        ahead = staying[store.times[staying] > end]

    is_new, is_old, is_ahead = plan.replaced == ABSENT, batch.times <= end - span, batch.times > end
    fresh = np.flatnonzero(~is_old & ~is_ahead)
    expiring = is_old | (is_ahead & ~is_new)
    if whole:  # a table keeps the rows that left the window, and they are no news at each run
        expiring &= ~(is_new & (batch.times <= old_end - span))
    inserted = int(np.count_nonzero(is_new[fresh]))
    expired = len(due) + len(ahead) + int(np.count_nonzero(expiring))
    counts = plan.counts._replace(inserted=inserted, corrected=len(fresh) - inserted, expired=expired)
    if whole:  # all of those were sent again as they were
        counts = counts._replace(unchanged=counts.unchanged - len(due) - len(ahead))
    waiting = NOTHING.rows
    if len(ahead) or is_ahead.any():
        waiting = store.all_rows().take(ahead).followed_by(batch.take(np.flatnonzero(is_ahead)))
    removed = np.concatenate([plan.removed, due, ahead])
    return Plan(batch.take(fresh), plan.replaced[fresh], removed, counts, Window(end, waiting))
