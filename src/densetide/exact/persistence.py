"""An exact engine as a state, and back. A state holds facts only; the tree is rebuilt from them."""

import numpy as np

from densetide.core.events import Events
from densetide.core.ids import Ids
from densetide.core.metrics import Space
from densetide.core.state import State, require, sound_state
from densetide.dbscan.clustering import NOISE, Clustering
from densetide.exact.batch import Batch
from densetide.exact.engine import Counters, ExactEngine, Version
from densetide.exact.settings import Settings
from densetide.exact.store import Snapshot, Store

ENGINE = "exact"


def to_state(engine: ExactEngine) -> State:
    with engine.reading() as store:
        (rows, clustering, cluster_ids, born), (_, counters, events, _) = store.snapshot(), engine.version
    ids = (
        {"id_ends": rows.ids.offsets, "id_text": rows.ids.text}
        if rows.ids.is_text
        else {"ids": rows.ids.keys}
    )
    arrays = ids | {"coordinates": rows.coordinates, "weights": rows.weights, "times": rows.times}
    arrays |= {
        "clusters": clustering.labels,
        "is_core": clustering.is_core,
        "cluster_ids": cluster_ids,
        "born": born,
    }
    facts = {"settings": engine.settings.facts(), "counters": counters._asdict(), "columns": engine.columns}
    held = {name: array for name, array in arrays.items() if array is not None}
    return State(
        ENGINE, facts | {"notes": engine.notes}, held | events.arrays() | engine.settings.space.arrays()
    )


def from_state(state: State, threads: int = 1) -> ExactEngine:
    with sound_state(state, ENGINE):
        given, arrays = state.facts["settings"], state.arrays
        space = Space.from_arrays(given["metric"], arrays)
        engine = ExactEngine(
            Settings(given["eps"], given["min_samples"], space, given["window"]),
            threads,
            state.facts["columns"],
        )
        store = Store.restore(engine.settings, _read_snapshot(state, engine.settings), threads)
        engine.version = Version(store, Counters(**state.facts["counters"]), Events.from_arrays(arrays))
        engine.notes = dict(state.facts["notes"])
        return engine


def _read_snapshot(state: State, settings: Settings) -> Snapshot:
    coordinates, cluster_ids = (
        state.array("coordinates", np.float64, None, None),
        state.array("cluster_ids", np.int64, None),
    )
    count, clusters = len(coordinates), len(cluster_ids)
    if "ids" in state.arrays:
        ids = Ids.of_integers(state.array("ids", np.int64, count))
    else:
        ends, text = state.array("id_ends", np.int64, count + 1), state.array("id_text", np.uint8, None)
        require(ends[0] == 0 and ends[-1] == len(text) and (ends[1:] >= ends[:-1]).all(), "the ids")
        ids = Ids.of_text(ends, text)
    weights = state.array("weights", np.float64, count) if "weights" in state.arrays else None
    times = None if settings.window is None else state.array("times", np.float64, count)
    labels, is_core = state.array("clusters", np.int32, count), state.array("is_core", np.bool_, count)
    if count:
        settings.space.check(coordinates)
        require(
            labels.min() >= NOISE and labels.max() < clusters and not (is_core & (labels < 0)).any(),
            "the labels",
        )
    born = state.array("born", np.int64, clusters)
    return Snapshot(
        Batch(coordinates, ids, weights, times), Clustering(labels, is_core, clusters), cluster_ids, born
    )
