"""The exact engine's front: one atomic batch at a time."""

import threading
from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import replace
from typing import Any, NamedTuple

import numpy as np

from densetide.core.clock import Clock, check_clock, read_times, refuse_placeholders
from densetide.core.events import Events
from densetide.core.extents import measure_clusters
from densetide.core.id_index import ABSENT, contains
from densetide.core.ids import Ids, read_ids
from densetide.core.table import Table
from densetide.core.weights import read_weights
from densetide.dbscan.borders import nearest_cores, same_cluster_reach
from densetide.dbscan.clustering import NOISE, Clustering
from densetide.exact.batch import Batch
from densetide.exact.budget import TooCostlyError, affordable_rows
from densetide.exact.changes import Changes
from densetide.exact.incremental import apply_in_place
from densetide.exact.ledger import GONE, undo_batch
from densetide.exact.planning import Plan, Window, plan_batch, without_repeats
from densetide.exact.reclustering import apply_afresh
from densetide.exact.retuning import plan_retuning
from densetide.exact.settings import Settings
from densetide.exact.store import NOTHING, Store


class Counters(NamedTuple):
    batches: int = 0  # those that changed something
    next_cluster: int = 0
    next_row: int = 0  # for rows that come without ids
    clock: Clock | None = None


class Version(NamedTuple):
    """A batch commits by one assignment of this, so an interrupt leaves the old version or the new."""

    store: Store
    counters: Counters
    events: Events
    window: Window = Window()
    # While the store is being changed: how many rows it had before, all and living.
    undo_to: tuple[int, int] | None = None


class Prepared(NamedTuple):
    """A batch that was checked and compared with the model, and has changed nothing yet."""

    plan: Plan
    counters: Counters  # as they will be, but for the clusters to come


class ExactEngine:
    """Exact DBSCAN of a changing table. Coordinates come as a C-ordered float64 array."""

    def __init__(self, settings: Settings, threads: int = 1, columns: list[str] | None = None) -> None:
        self.threads, self.columns = threads, columns
        self.version = Version(Store.restore(settings, NOTHING, threads), Counters(), Events())
        self._lock = threading.RLock()

    @property
    def settings(self) -> Settings:
        return self.version.store.settings

    @contextmanager
    def reading(self) -> Iterator[Store]:
        """The store, held against other threads."""
        with self._lock:
            yield self._sound_store()

    def _undo(self) -> bool:
        """If a batch was cut short, restore the store's facts, though not what it derives from them."""
        store, undo_to = self.version.store, self.version.undo_to
        if undo_to is not None:
            undo_batch(store.ledger)
            store.count, store.living = undo_to
        return undo_to is not None

    def _sound_store(self) -> Store:
        store = self.version.store
        if self._undo():
            store = Store.restore(self.settings, store.snapshot(), self.threads)
            self.version = self.version._replace(store=store, undo_to=None)
        store.threads = self.threads
        return store

    @property
    def width(self) -> int:
        """The number of columns, or 0 before the first row."""
        return self.version.store.coordinates.shape[1]

    def __len__(self) -> int:
        with self.reading() as store:
            return store.living

    def __bool__(self) -> bool:
        return True

    @property
    def events(self) -> Events:
        return self.version.events

    @property
    def waiting(self) -> Batch:
        """The rows that are dated far ahead of the others, and are not in the model."""
        return self.version.window.waiting

    def update(
        self,
        coordinates: np.ndarray | None = None,
        ids: Any = None,
        delete: Any = None,
        weights: Any = None,
        times: Any = None,
        whole: bool = False,
    ) -> Changes:
        """Insert, correct and delete rows. With ``whole``, rows that are not sent are deleted."""
        with self._lock:
            return self.apply(self.prepare(coordinates, ids, delete, weights, times, whole))

    def prepare(
        self, coordinates: np.ndarray | None, ids: Any, delete: Any, weights: Any, times: Any, whole: bool
    ) -> Prepared:
        """The first half of ``update``, where all bad input is refused. ``apply`` must be the next change."""
        batch, clock = self._check(coordinates, ids, weights, times)
        batch = batch if ids is None else without_repeats(batch)
        return self._prepare(batch, None if delete is None else read_ids(delete, "delete"), whole, clock)

    def retune(self, settings: Settings) -> Changes:
        """Cluster the rows again under other settings. A narrower window lets rows expire."""
        with self._lock:
            store, old = self._sound_store(), self.version.counters
            store, plan, clock = plan_retuning(store, self.version.window, old.clock, settings)
            counters = old._replace(batches=old.batches + 1, clock=clock)
            if not store.living:
                changes = Changes.none(plan.counts, plan.added.ids)
                self.version = Version(store, counters, changes.events, plan.window)
                return changes
            return self._commit_afresh(store, plan, counters)

    def label_batch(
        self, coordinates: np.ndarray, ids: Any, weights: Any, times: Any
    ) -> tuple[np.ndarray, np.ndarray]:
        """Add rows; return the label of each and whether it is core. A row outside the window is noise."""
        with self._lock:
            batch, clock = self._check(coordinates, ids, weights, times)
            none_waited = not len(self.waiting)
            distinct = batch if ids is None else without_repeats(batch)
            counts = self.apply(self._prepare(distinct, None, False, clock)).counts
            store = self.version.store
            if none_waited and counts.inserted + counts.corrected == len(batch):
                rows = slice(store.count - len(batch), store.count)
                return store.labels(rows), store.ledger.is_core[rows].copy()
            labels, is_core = self.standing_of(batch.ids)
            return np.maximum(labels, NOISE), is_core

    def take_in(self, rows: Batch, known: Clustering | None, clock: Clock | None) -> Changes:
        """Add rows whose own clusters may be known, which spares the first step of the insertion."""
        with self._lock:
            self._check_rows(rows.coordinates, clock)
            prepared = self._prepare(rows, None, False, clock)
            is_whole = len(prepared.plan.added) == len(rows) and not len(self.waiting)
            return self.apply(prepared, known if is_whole else None)

    def _check_rows(self, coordinates: np.ndarray, clock: Clock | None = None) -> None:
        if len(coordinates):
            if self.width not in (0, coordinates.shape[1]):
                raise ValueError(
                    f"these rows have {coordinates.shape[1]} columns, but the model has {self.width}"
                )
            self.settings.space.check(coordinates, self.columns)
            if clock and self.settings.span is not None:
                check_clock(clock, self.version.counters.clock, self.settings.window, "window")

    def _check(
        self, coordinates: np.ndarray | None, ids: Any, weights: Any, times: Any
    ) -> tuple[Batch, Clock | None]:
        if coordinates is None or not len(coordinates):
            coordinates = np.empty((0, self.width))
        count, store, first = len(coordinates), self.version.store, self.version.counters.next_row
        times, clock = read_times(times, count)
        self._check_rows(coordinates, clock)
        if ids is None and count and (store.ids.is_text or first + count >= 2**63):
            raise ValueError("this model's rows cannot be numbered by arrival, so new rows need ids")
        ids = Ids.of_integers(np.arange(first, first + count)) if ids is None else read_ids(ids)
        if len(ids) != count:
            raise ValueError(f"there are {len(ids):,} ids for {count:,} rows")
        if self.settings.span is None or not count:
            return Batch(coordinates, ids, read_weights(weights, count)), None
        if self.settings.window is not None:
            refuse_placeholders(times, clock)
        return Batch(coordinates, ids, read_weights(weights, count), times), clock

    def _prepare(self, batch: Batch, delete: Ids | None, whole: bool, clock: Clock | None) -> Prepared:
        store, old = self._sound_store(), self.version.counters
        batch.ids, clock = store.conform(batch.ids), old.clock or clock
        plan = plan_batch(store, batch, delete, whole, self.version.window, clock != "rows")
        batches = old.batches + bool(len(plan.added) + len(plan.removed))
        next_row = 0 if batch.ids.is_text or not len(batch) else int(batch.ids.keys.max()) + 1
        return Prepared(plan, Counters(batches, old.next_cluster, max(old.next_row, next_row), clock))

    def apply(self, prepared: Prepared, known: Clustering | None = None) -> Changes:
        """The second half of ``update``. ``known`` are the clusters of the added rows on their own."""
        (plan, counters), store = prepared, self.version.store
        size = len(plan.added) + len(plan.removed)
        if not size:
            changes = Changes.none(plan.counts, plan.added.ids)
            self.version = Version(store, counters, changes.events, plan.window)
            return changes
        if store.living and (known or size <= affordable_rows(store.living)):
            if not store.has_room_for(plan.added):
                plan, store = _renumbered(plan, store.living_rows()), self._rebuild(store, plan.added)
            try:
                return self._commit_in_place(store, plan, known, counters)
            except TooCostlyError:
                self._undo()
        return self._commit_afresh(store, plan, counters)

    def _commit_afresh(self, old: Store, plan: Plan, counters: Counters) -> Changes:
        store, changes, next_cluster = apply_afresh(old, plan, counters.next_cluster, counters.batches)
        self.version = Version(
            store, counters._replace(next_cluster=next_cluster), changes.events, plan.window
        )
        return changes

    def _rebuild(self, store: Store, arriving: Batch) -> Store:
        snapshot = store.snapshot()
        rows = snapshot.rows
        rows.ids = rows.ids.as_text() if arriving.ids.is_text else rows.ids
        rows.weights = rows.weights if arriving.weights is None else rows.weights_or_ones()
        store = Store.restore(self.settings, snapshot, self.threads, len(arriving))
        self.version = self.version._replace(store=store)
        return store

    def _commit_in_place(
        self, store: Store, plan: Plan, known: Clustering | None, counters: Counters
    ) -> Changes:
        store.clear_journal()
        self.version = Version(*self.version[:4], (store.count, store.living))
        changes, next_cluster = apply_in_place(store, plan, known, counters.next_cluster, counters.batches)
        if (span := self.settings.span) is not None:
            store.expiry.forget(plan.window.end - span)
        counters = Counters(counters.batches, next_cluster, *counters[2:])
        self.version = Version(store, counters, changes.events, plan.window)
        return changes

    def standing_of(self, ids: Ids) -> tuple[np.ndarray, np.ndarray]:
        """The label of each id, -2 if it is not in the model, and whether it is core."""
        with self.reading() as store:
            rows = store.find(ids)
            found = rows != ABSENT
            labels, is_core = np.full(len(rows), GONE), np.zeros(len(rows), np.bool_)
            labels[found], is_core[found] = store.labels(rows[found]), store.ledger.is_core[rows[found]]
            return labels, is_core

    def holds(self, ids: Ids) -> np.ndarray:
        """Whether each id is in the model, or waits to be."""
        with self.reading() as store:
            return np.asarray((store.find(ids) != ABSENT) | contains(self.waiting.ids, ids))

    def places_in_tree(self) -> np.ndarray:
        """The slot of each living row. Rows in neighbouring slots lie close together."""
        with self.reading() as store:
            if not store.living:
                return np.empty(0, np.int32)
            slots = store.scene.tree.slots[: store.count]
            return (
                slots if store.living == store.count else slots[store.ledger.part_of[: store.count] != GONE]
            )

    def standings(self) -> tuple[Ids, np.ndarray, np.ndarray]:
        """The id, label and core status of every row, oldest first."""
        with self.reading() as store:
            rows = store.living_rows()
            return store.ids.take(rows), store.labels(rows), store.ledger.is_core[rows]

    def predict(self, coordinates: np.ndarray) -> np.ndarray:
        """The cluster of each row's nearest core row within eps, or -1."""
        with self.reading() as store:
            self._check_rows(coordinates)
            labels = np.full(len(coordinates), NOISE)
            if store.living and len(coordinates):
                points = self.settings.space.project(coordinates, self.threads)
                cores = nearest_cores(
                    store.scene.tree, same_cluster_reach(self.settings.ball), points, self.threads
                )
                labels[cores >= 0] = store.labels(cores[cores >= 0])
            return labels

    def cluster_sizes(self) -> tuple[np.ndarray, np.ndarray]:
        """The id and the number of rows of each cluster."""
        with self.reading() as store:
            parts = store.ledger.parts[store.living_parts()]
            return parts["id"].copy(), parts["size"].astype(np.int64)

    def clusters(self) -> Table:
        with self.reading() as store:
            (rows, (labels, _, count, _), ids, born), sizes = store.snapshot(), self.cluster_sizes()[1]
        members = rows.coordinates, labels, rows.weights_or_ones()
        measures = measure_clusters(self.settings.space, lambda: [members], count, self.width)
        return Table({"id": ids, "size": sizes, "born": born} | measures, self.columns)


def _renumbered(plan: Plan, living: np.ndarray) -> Plan:
    """The same plan for a store that is rebuilt from its living rows."""
    replaced = np.where(plan.replaced == ABSENT, ABSENT, living.searchsorted(plan.replaced))
    return replace(plan, replaced=replaced, removed=living.searchsorted(plan.removed))
