"""Between a model's head and rows, and the exact engine that holds them."""

from dataclasses import replace

import numpy as np

from densetide.core.events import Events
from densetide.core.state import require
from densetide.dbscan.clustering import NOISE, Clustering
from densetide.exact.batch import Batch
from densetide.exact.engine import ExactEngine, Version
from densetide.exact.planning import Window
from densetide.exact.store import NOTHING, Snapshot, Store
from densetide.model.head import Census, Head
from densetide.model.rows import StoredRows
from densetide.runtime.threads import ALL_CORES


def restore_engine(head: Head, rows: StoredRows, waiting: Batch = NOTHING.rows) -> ExactEngine:
    """An engine of clustered rows with the labels that they have. They need not be all of the model's."""
    settings, census, values = head.settings.clustering, head.census, rows.values
    engine = ExactEngine(settings, ALL_CORES, head.settings.columns)
    if len(rows):
        require((values.times is None) == (settings.span is None), "the times")
        require(len(engine.columns or ()) in (0, values.coordinates.shape[1]), "the columns")
        settings.space.require_width(values.coordinates.shape[1])
        settings.space.check(values.coordinates)
    positions = positions_of(rows.labels, census.ids)
    require(not (rows.is_core & (positions == NOISE)).any(), "the labels")
    clustering = Clustering(positions, rows.is_core, len(census.ids), round(head.effort * len(rows)))
    store = Store.restore(settings, Snapshot(values, clustering, census.ids, census.born), engine.threads)
    engine.version = Version(store, head.counters, Events(), Window(head.window_end, waiting))
    return engine


def positions_of(labels: np.ndarray, ids: np.ndarray) -> np.ndarray:
    """Each label's position among the sorted cluster ids. Any other label gives NOISE."""
    if len(ids) and ids[-1] > 4 * len(labels) + 4096:  # too many to tabulate
        found = ids.searchsorted(labels).clip(max=len(ids) - 1)
        return np.where(ids[found] == labels, found, NOISE).astype(np.int32)
    table = np.full(int(ids.max(initial=0)) + 3, NOISE, np.int32)
    table[ids + 1] = np.arange(len(ids))
    return table.take(labels + 1, mode="clip")


def rows_in(engine: ExactEngine) -> StoredRows:
    """Its living rows, in its own order, numbered from 0."""
    with engine.reading() as store:
        values, kept = store.all_rows(), slice(store.count)
        if store.living < store.count:
            kept = store.living_rows()  # type: ignore[assignment]
            values = values.take(kept)  # type: ignore[arg-type]
        return StoredRows(
            values, np.arange(store.living), store.labels(kept), store.ledger.is_core[kept].copy()
        )


def head_of(engine: ExactEngine, old: Head, blank: int) -> Head:
    """The head of a model whose rows an engine now holds."""
    with engine.reading() as store:
        parts, counters = store.ledger.parts[store.living_parts()], engine.version.counters
        sizes = parts["size"].astype(np.int64)
        noise = store.living - int(sizes.sum())
        return replace(
            old,
            settings=replace(old.settings, clustering=engine.settings, columns=engine.columns),
            census=Census(parts["id"].copy(), sizes, parts["born"].copy(), noise, blank, len(engine.waiting)),
            counters=counters._replace(
                next_row=max(counters.next_row, old.counters.next_row),
                batches=max(counters.batches, old.counters.batches),
            ),
            window_end=engine.version.window.end,
            effort=store.effort,
        )
