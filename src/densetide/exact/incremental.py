"""Apply a batch in place, at a cost that follows the change."""

import numpy as np

from densetide.core.events import Events
from densetide.core.identity import carry_ids, count_overlaps
from densetide.dbscan.clustering import Clustering
from densetide.exact.budget import scan_budget
from densetide.exact.changes import Changes, Standings, Views
from densetide.exact.deletion import delete_rows
from densetide.exact.insertion import Arrivals, insert_batch
from densetide.exact.ledger import close_batch, count_kept, open_batch, rename_parts
from densetide.exact.planning import NO_ROWS, Plan
from densetide.exact.review import attach_borders
from densetide.exact.store import Store


def apply_in_place(
    store: Store, plan: Plan, known: Clustering | None, next_id: int, batch: int
) -> tuple[Changes, int]:
    """Returns the changes and the next unused cluster id. If it raises, the journal can undo it."""
    scene, ledger, first = store.scene, store.ledger, store.count
    open_batch(ledger, first, plan.replaced, scan_budget(store.living + len(plan.added), store.effort))
    if len(plan.removed):
        delete_rows(scene, plan.removed, store.threads)
    own_labels, intersects = NO_ROWS, np.zeros(len(plan.added), np.bool_)
    if len(plan.added):
        store.append(plan.added)
        arrivals = Arrivals(store.points(first, store.count), first, intersects)
        store.scene, own_labels = insert_batch(scene, arrivals, known, store.threads)
    attach_borders(store.scene, store.threads)
    events, next_id = _name_clusters(store, next_id, batch) if count_kept(ledger) else (Events(), next_id)
    store.living += len(plan.added) - len(plan.removed)

    journal, ids = ledger.journal[: close_batch(ledger)].copy(), store.ids

    def standings() -> Standings:
        changed = (journal["before"] != journal["after"]) | (journal["was_core"] != journal["is_core"])
        entries = journal[changed & ~journal["replaced"]]
        order = np.argsort(entries["row"])
        return Standings(
            ids.take(entries["row"][order]), *(entries[name][order] for name in Standings._fields[1:])
        )

    def views() -> Views:
        return Views(own_labels.astype(np.int64), intersects)

    return Changes(
        events, plan.counts, int(ledger.tally["queries"][0]), False, plan.added.ids, standings, views
    ), next_id


def _name_clusters(store: Store, next_id: int, batch: int) -> tuple[Events, int]:
    """Give lasting ids to the parts that the batch touched."""
    ledger, tally = store.ledger, store.ledger.tally[0]
    touched = np.sort(ledger.touched[: tally["touched"]]).astype(np.int64)
    parts = ledger.parts[touched]
    was, remains, kept = parts["old_cores"] > 0, parts["cores"] > 0, parts["kept"] > 0
    old, new = touched[was], touched[remains]

    journal = ledger.journal[: tally["entries"]]
    rows, came_from = journal["row"], journal["part"]
    moved = journal["was_core"] & ledger.is_core[rows] & (ledger.part_of[rows] != came_from)
    overlaps = count_overlaps(
        old.searchsorted(np.concatenate([touched[kept], came_from[moved]])),
        new.searchsorted(np.concatenate([touched[kept], ledger.part_of[rows[moved]]])),
        np.concatenate([parts["kept"][kept], np.ones(np.count_nonzero(moved))]),
    )
    lineage = carry_ids(
        parts["id"][was],
        parts["old_size"][was],
        parts["size"][remains],
        overlaps,
        lambda at: store.anchors(new[at]),
        next_id,
    )
    rename_parts(ledger, new, lineage.ids, np.append(parts["born"][was], batch)[lineage.heirs_of])
    return lineage.events, lineage.next_id
