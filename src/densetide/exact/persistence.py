"""An exact engine as a state, and back. A state holds facts only; the tree is rebuilt from them."""

import math
from typing import get_args

import numpy as np

from densetide.core.clock import Clock
from densetide.core.events import Events
from densetide.core.ids import Ids
from densetide.core.metrics import Space
from densetide.core.state import Notes, State, require, require_counts, sound_state
from densetide.dbscan.clustering import NOISE, Clustering
from densetide.exact.batch import Batch
from densetide.exact.engine import Counters, ExactEngine, Version
from densetide.exact.settings import Settings
from densetide.exact.store import Snapshot, Store

ENGINE = "exact"


def to_state(engine: ExactEngine) -> State:
    with engine.reading() as store:
        (rows, clustering, cluster_ids, born), (_, counters, events, _) = store.snapshot(), engine.version
    arrays = rows.ids.arrays("ids") | {
        "coordinates": rows.coordinates,
        "weights": rows.weights,
        "times": rows.times,
    }
    arrays |= {
        "clusters": clustering.labels,
        "is_core": clustering.is_core,
        "cluster_ids": cluster_ids,
        "born": born,
    }
    facts = {
        "scans": clustering.scans,
        "settings": engine.settings.facts(),
        "counters": counters._asdict(),
        "columns": engine.columns,
    }
    held = {name: array for name, array in arrays.items() if array is not None}
    state = State(ENGINE, facts, held | events.arrays() | engine.settings.space.arrays())
    return engine.notes.added_to(state)


def from_state(state: State, threads: int = 1) -> ExactEngine:
    with sound_state(state, ENGINE):
        settings, snapshot = read_facts(state)
        engine = ExactEngine(settings, threads, state.facts["columns"])
        counters = Counters(**state.facts["counters"])
        require_counts(counters.batches, counters.next_cluster, counters.next_row >> 4, state.facts["scans"])
        require(counters.clock in (None, *get_args(Clock)) and math.isfinite(counters.latest), "the counters")
        store = Store.restore(settings, snapshot, threads)
        engine.version = Version(store, counters, Events.from_arrays(state.arrays))
        require(len(engine.columns or ()) in (0, engine.width) or not engine.width, "the columns")
        engine.notes = Notes.of(state)
        return engine


def read_facts(state: State) -> tuple[Settings, Snapshot]:
    """The settings, rows and clusters, without the work of making an engine of them."""
    given = state.facts["settings"]
    space = Space.from_arrays(given["metric"], state.arrays)
    settings = Settings(given["eps"], given["min_samples"], space, given["window"])
    return settings, _read_snapshot(state, settings)


def _read_snapshot(state: State, settings: Settings) -> Snapshot:
    coordinates = state.array("coordinates", np.float64, None, None)
    cluster_ids = state.array("cluster_ids", np.int64, None)
    count, clusters = len(coordinates), len(cluster_ids)
    ids = Ids.from_arrays(state.arrays, "ids")
    require(len(ids) == count, "the ids")
    weights = state.array("weights", np.float64, count) if "weights" in state.arrays else None
    times = None if settings.window is None else state.array("times", np.float64, count)
    labels, is_core = state.array("clusters", np.int32, count), state.array("is_core", np.bool_, count)
    if count:
        settings.space.require_width(coordinates.shape[1])
        settings.space.check(coordinates)
        require(
            labels.min() >= NOISE and labels.max() < clusters and not (is_core & (labels < 0)).any(),
            "the labels",
        )
    born = state.array("born", np.int64, clusters)
    return Snapshot(
        Batch(coordinates, ids, weights, times),
        Clustering(labels, is_core, clusters, state.facts["scans"]),
        cluster_ids,
        born,
    )
