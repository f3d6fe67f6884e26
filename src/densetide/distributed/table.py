"""A table in partitions, which Dask's workers update. ``plan`` and ``_carry_out`` read as the algorithm.

The client only directs: it sees samples, file names and a few numbers for each cluster.
"""

from collections.abc import Callable, Iterator
from dataclasses import replace
from functools import partial, reduce

import numpy as np

from densetide.core.events import Events
from densetide.core.metrics import Moments
from densetide.core.state import require
from densetide.distributed.catalog import Catalog
from densetide.distributed.deltas import Pieces
from densetide.distributed.directory import Directory
from densetide.distributed.flows import Flow
from densetide.distributed.folder import Ref, Writer
from densetide.distributed.intake import Change, Received, take_in
from densetide.distributed.partition import Place, measure, read_rows, release
from densetide.distributed.records import Records
from densetide.distributed.resolving import release_bucket
from densetide.distributed.store import CATALOG
from densetide.distributed.updating import (
    Routed,
    carry_over,
    name_as,
    route_rows,
    update_partitions,
    write_deltas,
)
from densetide.distributed.workers import Workers
from densetide.exact.changes import Counts
from densetide.exact.ledger import GONE
from densetide.exact.retuning import OFF, Retuning
from densetide.model.delta import Delta
from densetide.model.head import Head
from densetide.model.parts import Edit, pack
from densetide.model.rows import NO_ROWS, StoredRows
from densetide.model.settings import Settings
from densetide.model.table import Outcome, Plan

NO_WINDOW = "remove old rows with --delete or --snapshot"
_NO_COUNTS = Counts(0, 0, 0, 0, 0, 0)


class PartitionedTable:
    is_whole = False

    def __init__(self, writer: Writer, workers: Workers, catalog: Catalog, nothing: Records) -> None:
        """``nothing`` is no rows, in the table's columns."""
        self.workers, self.catalog = workers, catalog
        self.deltas = Pieces(writer.folder, [])  # of the change that was just made
        self._writer, self._folder, self._nothing = writer, writer.folder, nothing
        self._rewritten = 0

    @property
    def has_text_ids(self) -> bool:
        return self.catalog.text_ids

    def figures(self) -> dict[str, int]:
        partitions = self.catalog.partitions
        halo = sum(each.halo for each in partitions)
        return {"partitions": len(partitions), "halo_rows": halo, "rewritten": self._rewritten}

    # Reading

    def readers(self) -> list[Callable[[], StoredRows]]:
        """A call for each piece of the rows, which a worker can make too."""
        blank = [Directory(self._folder, each, self._nothing) for each in self.catalog.buckets if each.blank]
        return [
            *(partial(read_rows, place) for place in self._filled_partitions()),
            *(directory.blank_rows for directory in blank),
        ]

    def parts(self) -> Iterator[StoredRows]:
        return (read() for read in self.readers())

    def _filled_partitions(self) -> list[Place]:
        tiling, partitions = self.catalog.tiling, self.catalog.partitions
        return [
            Place(self._folder, tiling, number, each) for number, each in enumerate(partitions) if each.rows
        ]

    # A refresh

    def plan(self, head: Head, request: Change) -> Plan:
        """The rows are also sent to their partitions, since that can still refuse them."""
        catalog = replace(
            self.catalog, partition_rows=int(request.partition_rows or self.catalog.partition_rows)
        )
        received = take_in(self.workers, self._writer, catalog, head, self._nothing, request)
        if received.moments:
            head = replace(head, settings=_scaled(head.settings, received.moments))
        is_first_load = not catalog.rows and len(catalog.partitions) == 1
        least = request.partitions if is_first_load and request.partitions else 1
        routed = self._route(received.catalog, head, received.added, received.removed, least)
        counts = received.counts
        apply = partial(self._carry_out, head, routed, counts, received.deltas)
        return Plan(counts, catalog.rows + counts.inserted - counts.deleted, apply, received.digest)

    def _route(
        self, catalog: Catalog, head: Head, added: list[Flow], removed: list[Flow], least: int
    ) -> Routed:
        clustering = head.settings.clustering
        return route_rows(
            self.workers, self._writer, catalog, clustering, self._nothing, added, removed, least
        )

    def _carry_out(self, head: Head, routed: Routed, counts: Counts, blank_deltas: list[Ref]) -> Outcome:
        joined = update_partitions(self.workers, routed)
        catalog, lineage, comparisons = carry_over(self.workers, joined, head)
        census = catalog.census(head.census, head.counters.batches + 1)
        new = replace(head, census=census, counters=head.counters._replace(next_cluster=lineage.next_id))
        self.catalog, self._rewritten = catalog, len(joined.applied)
        if not head.run:
            return replace(Outcome.of_first_rows(new, lineage.events), counts=counts)
        files, changed = write_deltas(self.workers, self._writer, catalog, comparisons)
        self.deltas = Pieces(self._folder, files + blank_deltas)
        return Outcome(new, counts, changed, self.deltas, lineage.events)

    # Other changes

    def retune(self, head: Head, retuning: Retuning) -> Outcome:
        """The halos depend on eps and the tiling on the scale, so every row is sent to new partitions."""
        if retuning.window not in (None, OFF):
            raise ValueError(f"a model on Dask takes no --window; {NO_WINDOW}")
        old, filled = head.settings, self._filled_partitions()
        clustering = retuning.applied_to(
            old.clustering, lambda: self.workers.map("measuring", measure, zip(filled))
        )
        new = replace(
            head, settings=replace(old, clustering=clustering, scale=retuning.scale_after(old.scale))
        )
        if not clustering.differences(old.clustering):
            return Outcome(new, _NO_COUNTS, 0, (), Events())
        flows = self.workers.map("releasing", release, [(self._writer, place) for place in filled])
        return self._carry_out(new, self._route_afresh(self.catalog, new, flows), _NO_COUNTS, [])

    def _route_afresh(self, catalog: Catalog, head: Head, flows: list[Flow]) -> Routed:
        """To as many partitions as before, which start empty."""
        emptied = replace(catalog, tiling=Catalog().tiling, partitions=Catalog().partitions)
        return self._route(emptied, head, flows, [], len(catalog.partitions))

    def rewind(self, head: Head, delta: Delta, then: Head) -> None:
        """The same rows and settings give the same clusters again. Each gets its id from one of its core rows."""
        stayed = (delta.stayed(rows)[1] for rows in self.parts())
        witnesses = reduce(_with_witnesses, stayed, _with_witnesses(NO_ROWS, delta.removed()))
        change = Change(delta.old.values, delta.ids.take(np.flatnonzero(delta.before == GONE)))
        received = take_in(self.workers, self._writer, self.catalog, head, self._nothing, change)
        joined = update_partitions(self.workers, self._route_back(received, head, then))
        catalog = name_as(self.workers, joined, witnesses)
        census = catalog.census(then.census, 0)
        is_same = np.array_equal(census.ids, then.census.ids) and np.array_equal(
            census.sizes, then.census.sizes
        )
        require(is_same, "the clusters of that run")
        self.catalog, self._rewritten = catalog, len(joined.applied)

    def _route_back(self, received: Received, head: Head, then: Head) -> Routed:
        if not then.settings.clustering.differences(head.settings.clustering):
            return self._route(received.catalog, then, received.added, received.removed, 1)
        calls = [
            (self._writer, Directory(self._folder, each, self._nothing)) for each in received.catalog.buckets
        ]
        return self._route_afresh(
            received.catalog, then, self.workers.map("releasing", release_bucket, calls)
        )

    # Storing

    def edits(self, head: Head) -> Iterator[Edit]:
        """A bucket's files keep a deleted row no longer than the delta of the run that deleted it is kept."""
        buckets = dict(enumerate(self.catalog.buckets))
        calls = {
            number: (Directory(self._folder, each, self._nothing), self._writer)
            for number, each in buckets.items()
            if each.stale_since is not None and each.stale_since <= head.oldest
        }
        buckets |= self.workers.each("forgetting", Directory.compacted, calls)
        self.catalog = replace(self.catalog, buckets=tuple(buckets.values()))
        yield CATALOG, pack(self.catalog.state())


def _scaled(settings: Settings, first_rows: list[Moments]) -> Settings:
    assert settings.scale
    space = settings.clustering.space.scaled_by(first_rows, settings.scale)
    return replace(settings, clustering=replace(settings.clustering, space=space))


def _with_witnesses(witnesses: StoredRows, rows: StoredRows) -> StoredRows:
    """One core row of each cluster, among those so far and these."""
    cores = witnesses.followed_by(rows.where(rows.is_core))
    return cores.take(np.unique(cores.labels, return_index=True)[1])
