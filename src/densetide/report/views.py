"""The paper's views of a refresh, as a bounded sample that a state can keep."""

from typing import NamedTuple

import numpy as np

from densetide.core.id_index import ABSENT, rows_of
from densetide.exact.changes import Changes
from densetide.exact.engine import ExactEngine
from densetide.report.sampling import sample

_OLD_ROWS, _NEW_ROWS = 15_000, 8_000
_PREFIX = "view_"


class Views(NamedTuple):
    """Rows are positions among the living rows, oldest first, which a save and load leave alone."""

    old_rows: np.ndarray
    old_labels: np.ndarray  # before the batch
    new_rows: np.ndarray
    own_labels: np.ndarray  # the batch clustered on its own
    intersects: np.ndarray
    totals: np.ndarray  # the batch's number, and its full counts of rows, own clusters and intersections


def views_of(engine: ExactEngine, changes: Changes) -> Views | None:
    """None if there is nothing to compare: the batch changed nothing, or no older row is left."""
    added = len(changes.added)
    with engine.reading() as store:
        stayed = store.living - added
        if stayed <= 0 or not any(changes.counts[:4]):
            return None
        living, moved = store.living_rows(), changes.standings
        is_latest = np.array_equal(store.find(changes.added), living[stayed:])
        if not (is_latest and np.array_equal(engine.standing_of(moved.ids)[0], moved.after)):
            raise ValueError("these changes are not those of this model's latest batch")
        # A refresh must not pay for a pass over every row, so the old ones are thinned evenly first.
        pool = np.linspace(0, stayed - 1, min(stayed, 8 * _OLD_ROWS)).round().astype(np.int32)
        labels, change = store.labels(living[pool]), rows_of(moved.ids, store.ids.take(living[pool]))
        labels[change != ABSENT] = moved.before[change[change != ABSENT]]
        batch = engine.version.counters.batches
    own, intersects = changes.views
    old, new = sample(labels, _OLD_ROWS, engine.width), sample(own, _NEW_ROWS, engine.width)
    totals = np.array([batch, added, own.max(initial=-1) + 1, np.count_nonzero(intersects)])
    return Views(pool[old], labels[old], stayed + new, own[new], intersects[new], totals)


def keep_views(engine: ExactEngine, changes: Changes) -> None:
    """Note the views for a later report; not those of a reclustered batch, which would cost a second fit."""
    views = None if changes.reclustered else views_of(engine, changes)
    others = {name: array for name, array in engine.notes.arrays.items() if not name.startswith(_PREFIX)}
    kept = {_PREFIX + name: array for name, array in views._asdict().items()} if views else {}
    engine.notes.arrays = others | kept


def kept_views(engine: ExactEngine) -> Views | None:
    """The noted views, unless a later batch has made them stale."""
    arrays = engine.notes.arrays
    if any(_PREFIX + name not in arrays for name in Views._fields):
        return None
    views = Views(*(arrays[_PREFIX + name] for name in Views._fields))
    return views if views.totals[0] == engine.version.counters.batches else None
