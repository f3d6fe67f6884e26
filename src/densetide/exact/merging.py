"""The paper's merger of two companies' customers: one model's clusters are the other's batch."""

import numpy as np

from densetide.dbscan.clustering import NOISE
from densetide.exact.changes import Changes
from densetide.exact.engine import ExactEngine


def merge_models(engine: ExactEngine, other: ExactEngine) -> Changes:
    """``engine`` takes in the rows of ``other``, which is not changed."""
    if differences := engine.settings.differences(other.settings):
        raise ValueError(
            f"models with different settings cannot merge; these differ in {', '.join(differences)}"
        )
    with other.reading() as theirs:
        (rows, known, their_ids, _), clock = theirs.snapshot(), other.version.counters.clock
        waiting = other.waiting
    if engine.columns and other.columns and engine.columns != other.columns:
        raise ValueError(f"the models' columns, or their order, differ: {engine.columns} and {other.columns}")
    if clock == "rows" and rows.times is not None:  # they join the end of the line, in their own order
        order = np.argsort(rows.times)
        rows = rows.take(order)
        known = known._replace(labels=known.labels[order], is_core=known.is_core[order])
        rows.times = None
    rows = rows.followed_by(waiting)
    with engine.reading():
        if len(shared := np.flatnonzero(engine.holds(rows.ids))):
            example = rows.ids.spell(shared[0])
            raise ValueError(
                f"{len(shared):,} row ids, such as {example}, are in both models; ids must not clash"
            )
        changes = engine.take_in(rows, None if len(waiting) else known, clock)
        engine.columns = engine.columns or other.columns
        cores = np.flatnonzero(known.is_core)
        labels, still_core = engine.standing_of(rows.ids.take(cores))  # a window may have taken some
    mapped = np.full(len(their_ids), NOISE)
    mapped[known.labels[cores[still_core]]] = labels[still_core]
    changes.cluster_map = dict(zip(their_ids.tolist(), mapped.tolist(), strict=True))
    return changes
