"""Find what changed in the source since the last run, and apply it to the model."""

import numpy as np

from densetide.core.clock import read_times
from densetide.core.id_index import ABSENT, rows_of
from densetide.core.ids import Ids, read_ids
from densetide.core.state import require
from densetide.exact.changes import Changes
from densetide.exact.ledger import GONE
from densetide.io import Rows
from densetide.jobs.table import ClusteredTable
from densetide.runtime.threads import announce
from densetide.warehouse.source import Source


def catch_up(table: ClusteredTable, source: Source, allow_purge: bool) -> tuple[Changes, int]:
    """What the refresh did, and how many rows were read in full.

    With ``--updated-at`` there is no watermark, since a row may commit after later ones were seen.
    Each row's mark is compared with the one that it had at the last run instead.
    """
    arrays, stamp = table.engine.notes.arrays, table.notes.get("updated_at")
    before = {name: arrays.pop(name) for name in list(arrays) if name.startswith("seen")}
    if stamp:
        ids, marks = source.read_marks(stamp)
        arrays.update(ids.arrays("seen"), seen_marks=marks)
    if stamp and before:
        changed, deleted = _compare(Ids.from_arrays(before, "seen"), before["seen_marks"], ids, marks)
        if 2 * len(changed) <= len(ids):  # beyond that, one plain scan is faster
            rows = source.read(changed)
            announce("clustering")
            return table.apply(rows, delete=deleted, allow_purge=allow_purge), len(rows)
    rows = source.read()
    announce("clustering")
    return table.apply(_without_expired(table, rows), snapshot=True, allow_purge=allow_purge), len(rows)


def _compare(old: Ids, old_marks: np.ndarray, new: Ids, marks: np.ndarray) -> tuple[Ids, Ids]:
    """The ids that are new or have another mark, and those that are gone."""
    require(old_marks.shape == (len(old),), "the marks")
    was = rows_of(old, new)
    known = was != ABSENT
    changed, gone = ~known, np.ones(len(old), bool)
    changed[known] = old_marks[was[known]] != marks[known]
    gone[was[known]] = False
    if gone.any():  # of a repeated id, only the last row was found
        gone[gone] = rows_of(old, old.take(np.flatnonzero(gone))) == np.flatnonzero(gone)
    return new.take(np.flatnonzero(changed)), old.take(np.flatnonzero(gone))


def _without_expired(table: ClusteredTable, rows: Rows) -> Rows:
    """Rows that left the window stay in the source, and must not count as expiring at every run."""
    engine, times = table.engine, read_times(rows.times, len(rows))[0]
    if engine.settings.span is None or times is None:
        return rows
    old = times <= engine.version.counters.latest - engine.settings.span
    old &= ~np.isnan(rows.coordinates).any(axis=1)
    old[old] = engine.standing_of(read_ids(rows.ids).take(np.flatnonzero(old)))[0] == GONE
    return rows.take(~old) if old.any() else rows
