"""An exact engine as one state, and back: for pickles, Dask's partitions and format 1.

A state holds facts only; the tree is rebuilt from them.
"""

import math
from typing import get_args

import numpy as np

from densetide.core.clock import Clock
from densetide.core.events import Events
from densetide.core.metrics import Space
from densetide.core.state import State, require, require_counts, sound_state
from densetide.dbscan.clustering import NOISE, Clustering
from densetide.exact.batch import Batch
from densetide.exact.engine import Counters, ExactEngine, Version
from densetide.exact.planning import NO_TIME, Window
from densetide.exact.settings import Settings
from densetide.exact.store import Snapshot, Store

ENGINE = "exact"


def to_state(engine: ExactEngine) -> State:
    with engine.reading() as store:
        rows, clustering, cluster_ids, born = store.snapshot()
        _, counters, events, window, _ = engine.version
    arrays = rows.arrays() | (window.waiting.arrays("waiting_") if len(window.waiting) else {})
    arrays |= {
        "clusters": clustering.labels,
        "is_core": clustering.is_core,
        "cluster_ids": cluster_ids,
        "born": born,
    }
    facts = {
        "scans": clustering.scans,
        "settings": engine.settings.facts() | {"keeps_times": engine.settings.keeps_times},
        "counters": counters._asdict() | {"latest": window.end},
        "columns": engine.columns,
    }
    return State(ENGINE, facts, arrays | events.arrays() | engine.settings.space.arrays())


def from_state(state: State, threads: int = 1) -> ExactEngine:
    with sound_state(state, ENGINE):
        settings, snapshot = read_facts(state)
        engine = ExactEngine(settings, threads, state.facts["columns"])
        stored = dict(state.facts["counters"])
        end, counters = stored.pop("latest"), Counters(**stored)
        require_counts(counters.batches, counters.next_cluster, counters.next_row >> 4, state.facts["scans"])
        require(counters.clock in (None, *get_args(Clock)) and math.isfinite(end), "the counters")
        store = Store.restore(settings, snapshot, threads)
        if counters.clock != "rows" and snapshot.rows.times is not None:
            end = float(snapshot.rows.times.max(initial=NO_TIME))
        window = Window(end)
        if "waiting_ids" in state.arrays:
            window = Window(end, Batch.from_state(state, "waiting_", is_timed=True))
            require(window.waiting.coordinates.shape[1] == store.coordinates.shape[1], "the waiting rows")
        engine.version = Version(store, counters, Events.from_arrays(state.arrays), window)
        require(len(engine.columns or ()) in (0, engine.width) or not engine.width, "the columns")
        return engine


def read_facts(state: State) -> tuple[Settings, Snapshot]:
    """The settings, rows and clusters, without the work of making an engine of them."""
    settings = read_settings(state)
    return settings, _read_snapshot(state, settings)


def read_settings(state: State) -> Settings:
    given = state.facts["settings"]
    space = Space.from_arrays(given["metric"], state.arrays)
    return Settings(
        given["eps"], given["min_samples"], space, given["window"], given.get("keeps_times", False)
    )


def _read_snapshot(state: State, settings: Settings) -> Snapshot:
    rows = Batch.from_state(state, "", is_timed=settings.span is not None)
    coordinates = rows.coordinates
    cluster_ids = state.array("cluster_ids", np.int64, None)
    count, clusters = len(coordinates), len(cluster_ids)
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
        rows,
        Clustering(labels, is_core, clusters, state.facts["scans"]),
        cluster_ids,
        born,
    )
