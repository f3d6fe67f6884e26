"""The model's rows, and all that is derived from them.

Rows are only appended: a correction is a new row, and a deleted row stays behind as GONE. When the
room runs out, a new store is built from the living rows, which also packs the tree afresh.
"""

from dataclasses import replace
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densetide.core.id_index import ABSENT, IdIndex
from densetide.core.ids import Ids
from densetide.dbscan.clustering import NOISE, Clustering, cluster
from densetide.exact.batch import Batch
from densetide.exact.expiry import Expiry
from densetide.exact.ledger import GONE, label_parts, least_cores, new_ledger
from densetide.exact.region import Scene, new_scene
from densetide.exact.settings import Settings
from densetide.index.packing import mark_rows, pack
from densetide.index.tree import spare_rows

_SCANS = 5  # of the ids: a store that was read from a state often takes just one batch
MAX_ROWS = 500_000_000  # slots in the tree are 32-bit numbers


class Snapshot(NamedTuple):
    """All the facts: the living rows, oldest first, and their clusters."""

    rows: Batch
    clustering: Clustering
    cluster_ids: np.ndarray  # for each label of the clustering
    born: np.ndarray


_NONE = np.empty(0, np.int64)
NOTHING = Snapshot(Batch(np.empty((0, 0)), Ids.of_integers(_NONE)), Clustering(_NONE, _NONE, 0), _NONE, _NONE)


class Store:
    def __init__(
        self,
        settings: Settings,
        rows: Batch,
        threads: int,
        spare: int = 0,
        width: int | None = None,
        scans: int = 0,
    ) -> None:
        """Copy in some rows. ``cluster`` or ``restore`` must follow.

        If a ``width`` is given, the rows come without coordinates, and the caller fills those in.
        """
        if len(rows) + spare > MAX_ROWS:
            raise ValueError(f"one model holds at most {MAX_ROWS:,} rows; use the Dask engine for more")
        self.settings, self.threads = settings, threads
        width = rows.coordinates.shape[1] if width is None else width
        self.capacity = len(rows) + spare + len(rows) // 2 + spare_rows(2048, width)
        self._spare_parts = self.capacity // 16 + 1024
        self.count = 0  # rows, dead ones included
        self.living = len(rows)
        self.coordinates = np.empty((self.capacity, width))
        self.ids = IdIndex(rows.ids.is_text, self.capacity, scans)
        self.weights = None if rows.weights is None else np.empty(self.capacity)
        self.times = None if settings.span is None else np.empty(self.capacity)
        self.density = settings.density(None if rows.weights is None else np.empty(0))
        if rows.weights is not None:
            self.density = self.density._replace(weights=np.empty(self.capacity, np.int64))
        self.expiry = Expiry()
        self.append(rows)

    def succeeded_by(self, kept: np.ndarray, added: Batch) -> "Store":
        """A store of some of these rows and then new ones. Coordinates, most of the bytes, are copied once."""
        old, new = (replace(rows, coordinates=rows.coordinates[:, :0]) for rows in (self.all_rows(), added))
        width = (added if len(added) else self).coordinates.shape[1]
        store = Store(self.settings, old.take(kept).followed_by(new), self.threads, width=width)
        if len(kept):
            self.coordinates.take(kept, axis=0, out=store.coordinates[: len(kept)], mode="clip")
        if len(added):
            store.coordinates[len(kept) : store.count] = added.coordinates
        return store

    def append(self, rows: Batch) -> None:
        new = slice(self.count, self.count + len(rows))
        self.coordinates[new, : rows.coordinates.shape[1]] = rows.coordinates
        self.ids.append(rows.ids)
        if self.weights is not None:
            self.weights[new] = rows.weights_or_ones()
            self.density.weights[new] = self.settings.density(self.weights[new]).weights
        if self.times is not None and rows.times is not None:
            self.times[new] = rows.times
            self.expiry.add(self.count, rows.times)
        self.count = new.stop

    def cluster(self) -> Clustering:
        tree = pack(self.points(0, self.count), self.threads, self.capacity)
        clustering = cluster(tree, self.density, self.count, self.threads)
        self._enrol(clustering)
        self.scene = new_scene(tree, self.density, self.ledger)
        return clustering

    @classmethod
    def restore(cls, settings: Settings, snapshot: Snapshot, threads: int, spare: int = 0) -> "Store":
        store = cls(settings, snapshot.rows, threads, spare, scans=_SCANS)
        store._enrol(snapshot.clustering)
        store.name_parts(snapshot.cluster_ids, snapshot.born)
        return store

    def _enrol(self, clustering: Clustering) -> None:
        self.ledger = new_ledger(*clustering[:3], self.capacity, 2 * self._spare_parts)
        self.effort = clustering.scans / max(self.count, 1)

    def name_parts(self, ids: np.ndarray, born: np.ndarray) -> None:
        self.ledger.parts["id"][: len(ids)], self.ledger.parts["born"][: len(ids)] = ids, born

    @cached_property
    def scene(self) -> Scene:
        """A restored store builds its tree when it is first searched, which is before any change."""
        tree = pack(self.points(0, self.count), self.threads, self.capacity)
        mark_rows(tree, self.ledger.is_core, self.threads)
        return new_scene(tree, self.density, self.ledger)

    def points(self, start: int, stop: int) -> np.ndarray:
        return self.settings.space.project(self.coordinates[start:stop], self.threads)

    def has_room_for(self, rows: Batch) -> bool:
        return (
            self.count + len(rows) <= self.capacity
            and self.count <= 2 * self.living + 2048
            and self.ledger.tally["parts"][0] + self._spare_parts < len(self.ledger.parts)
            and (self.weights is not None or rows.weights is None)
            and (self.ids.is_text or not rows.ids.is_text)
        )

    def clear_journal(self) -> None:
        tally = self.ledger.tally[0]
        tally["entries"] = tally["touched"] = 0

    def conform(self, ids: Ids) -> Ids:
        """The same ids in the form that the store keeps, if they can take it."""
        if self.ids.is_text:
            return ids.as_text()
        if ids.is_text and self.count:
            integers, valid = ids.as_integers()
            return integers if valid.all() else ids
        return ids

    def find(self, ids: Ids) -> np.ndarray:
        """The living row with each id, or ABSENT."""
        rows = self.ids.find(ids)
        rows[self.ledger.part_of[rows] == GONE] = ABSENT
        return rows

    def all_rows(self) -> Batch:
        """A view of every row, dead ones included."""
        weights, times = (
            None if column is None else column[: self.count] for column in (self.weights, self.times)
        )
        return Batch(self.coordinates[: self.count], self.ids.first(self.count), weights, times)

    def living_rows(self) -> np.ndarray:
        return np.flatnonzero(self.ledger.part_of[: self.count] != GONE)

    def living_parts(self) -> np.ndarray:
        """The parts that are clusters, in the order of their ids."""
        parts = np.flatnonzero(self.ledger.parts["cores"][: self.ledger.tally["parts"][0]])
        return parts[np.argsort(self.ledger.parts["id"][parts])]

    def labels(self, rows: np.ndarray | slice) -> np.ndarray:
        parts = self.ledger.part_of[rows]
        labels = np.empty(len(parts), np.int64)
        label_parts(self.ledger, parts, labels)
        return labels

    def anchors(self, parts: np.ndarray) -> np.ndarray:
        least = np.empty(self.ledger.tally["parts"][0], np.int64)
        least_cores(self.ledger, self.coordinates[: self.count], parts, least)
        return self.coordinates[least[parts]]

    def snapshot(self) -> Snapshot:
        rows, parts = self.all_rows(), self.living_parts()
        kept = slice(self.count) if self.living == self.count else self.living_rows()
        numbers = np.full(self.ledger.tally["parts"][0] + 1, NOISE, np.int32)
        numbers[parts] = np.arange(len(parts))
        clustering = Clustering(
            numbers[self.ledger.part_of[kept]],
            self.ledger.is_core[kept].copy(),
            len(parts),
            round(self.effort * self.living),
        )
        named = self.ledger.parts[parts]
        return Snapshot(
            rows if isinstance(kept, slice) else rows.take(kept),
            clustering,
            named["id"].copy(),
            named["born"].copy(),
        )
