"""Apply a batch by clustering afresh, in a new store: for the first batch, and very large ones."""

import numpy as np

from densetide.core.id_index import ABSENT
from densetide.core.identity import carry_ids, count_overlaps
from densetide.dbscan.borders import Reach, nearest_cores
from densetide.dbscan.clustering import cluster
from densetide.exact.batch import Batch
from densetide.exact.changes import Changes, Standings, Views
from densetide.exact.ledger import GONE
from densetide.exact.planning import Plan
from densetide.exact.settings import Settings
from densetide.exact.store import Store
from densetide.index.packing import mark_rows, pack


def apply_afresh(old: Store, plan: Plan, next_id: int, batch: int) -> tuple[Store, Changes, int]:
    """Returns the new store, the changes and the next unused cluster id. ``old`` is not changed."""
    staying = old.ledger.part_of[: old.count] != GONE
    staying[plan.removed] = False
    kept = np.flatnonzero(staying)
    store = old.succeeded_by(kept, plan.added)
    labels, is_core, n_clusters, _ = store.cluster()

    # Rows that were in the model: ``past`` is where they were, and ``present`` where they are.
    corrected = np.flatnonzero(plan.replaced != ABSENT) if old.living else kept
    past = np.concatenate([kept, plan.replaced[corrected]])
    present = np.concatenate([np.arange(len(kept)), len(kept) + corrected])
    always_core = old.ledger.is_core[past] & is_core[present]
    old_parts = np.sort(old.living_parts())
    overlaps = count_overlaps(old.ledger.part_of[past[always_core]], labels[present[always_core]])
    overlaps = overlaps._replace(old=old_parts.searchsorted(overlaps.old))
    named, sizes = old.ledger.parts[old_parts], store.ledger.parts["size"][:n_clusters]
    # The first clusters are numbered as scikit-learn numbers them.
    anchors = store.anchors if old.living else lambda parts: parts[:, None]
    lineage = carry_ids(named["id"], named["size"], sizes, overlaps, anchors, next_id)
    store.name_parts(lineage.ids, np.append(named["born"], batch)[lineage.heirs_of])

    # What follows runs on demand, perhaps after later batches: it reads only what they leave alone.
    rows, first_added = store.all_rows(), len(kept)
    old_labels, were_core = old.labels(past), old.ledger.is_core[past]
    gone = np.setdiff1d(plan.removed, plan.replaced[corrected], assume_unique=True)
    gone_ids, gone_labels = old.ids.take(gone), old.labels(gone)
    settings, threads = store.settings, store.threads

    def standings() -> Standings:
        before = np.full(len(rows), GONE)
        was_core = np.zeros(len(rows), bool)
        after = np.append(lineage.ids, -1)[labels]
        before[present], was_core[present] = old_labels, were_core
        changed = np.flatnonzero((before != after) | (was_core != is_core))
        return Standings(
            gone_ids.followed_by(rows.ids.take(changed)),
            np.concatenate([gone_labels, before[changed]]),
            np.concatenate([np.full(len(gone), GONE), after[changed]]),
            np.concatenate([np.zeros(len(gone), bool), is_core[changed]]),
        )

    def views() -> Views:
        if not first_added:
            return Views(labels.astype(np.int64), np.zeros(len(rows), bool))
        return views_afresh(settings, rows, first_added, threads)

    changes = Changes(lineage.events, plan.counts, len(rows), True, plan.added.ids, standings, views)
    return store, changes, lineage.next_id


def views_afresh(settings: Settings, rows: Batch, first_added: int, threads: int) -> Views:
    """The paper's views of the last rows, which were added to the others."""
    stayed, added = np.split(settings.space.project(rows.coordinates, threads), [first_added])
    if not len(added):
        return Views(np.empty(0, np.int64), np.empty(0, bool))
    density = settings.density(None if rows.weights is None else rows.weights[first_added:])
    own, tree = cluster(pack(added, threads), density, len(added), threads), pack(stayed, threads)
    mark_rows(tree, np.ones(first_added, bool), threads)
    return Views(
        own.labels.astype(np.int64), nearest_cores(tree, Reach(settings.ball, np.inf), added, threads) >= 0
    )
