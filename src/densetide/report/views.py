"""The paper's views of a refresh, as a bounded sample."""

from functools import partial
from typing import NamedTuple

import numpy as np

from densetide.core.events import Events
from densetide.core.id_index import ABSENT, rows_of
from densetide.exact.changes import Changes, Standings
from densetide.exact.engine import ExactEngine
from densetide.exact.ledger import GONE
from densetide.exact.reclustering import views_afresh
from densetide.model.delta import Delta
from densetide.model.model import Model
from densetide.model.rows import StoredRows
from densetide.report.sampling import sample
from densetide.runtime.threads import ALL_CORES

_OLD_ROWS, _NEW_ROWS = 15_000, 8_000


class Views(NamedTuple):
    """Rows are positions among the living rows, oldest first."""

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
        # The old rows are thinned evenly first, which spares looking each one up.
        pool = np.linspace(0, stayed - 1, min(stayed, 8 * _OLD_ROWS)).round().astype(np.int32)
        labels, change = store.labels(living[pool]), rows_of(moved.ids, store.ids.take(living[pool]))
        labels[change != ABSENT] = moved.before[change[change != ABSENT]]
        batch = engine.version.counters.batches
    own, intersects = changes.views
    old, new = sample(labels, _OLD_ROWS, engine.width), sample(own, _NEW_ROWS, engine.width)
    totals = np.array([batch, added, own.max(initial=-1) + 1, np.count_nonzero(intersects)])
    return Views(pool[old], labels[old], stayed + new, own[new], intersects[new], totals)


def last_changes(model: Model, rows: StoredRows) -> Changes:
    """What the last run did, from its delta. ``rows`` are the model's clustered ones, oldest first."""
    delta = Delta.net(model.change(model.head.run - 1))
    is_added = delta.is_new_value & (delta.after > GONE)
    stayed, shown = len(rows) - int(np.count_nonzero(is_added)), delta.relabelled()
    standings = Standings(shown.ids, shown.before, shown.after, shown.is_core)
    views = partial(views_afresh, model.settings.clustering, rows.values, stayed, ALL_CORES)
    added = rows.ids.take(np.arange(stayed, len(rows)))
    return Changes(Events(), delta.counts(), 0, False, added, lambda: standings, views)
