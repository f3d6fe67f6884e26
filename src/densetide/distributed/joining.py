"""Steps 6 and 7: join fragments into clusters, and give those their lasting ids."""

from collections.abc import Sequence
from typing import NamedTuple

import numpy as np

from densetide.core.id_index import ABSENT, rows_of
from densetide.core.identity import Lineage, Overlaps, carry_ids, count_overlaps
from densetide.core.state import require
from densetide.distributed.folder import Folder, Ref
from densetide.distributed.manifest import Manifest, Partition
from densetide.distributed.partition import Ground, least_by, owned_rows, standings
from densetide.distributed.records import Records, group, join
from densetide.distributed.tiling import Tiling
from densetide.exact.ledger import GONE
from densetide.exact.persistence import read_facts
from densetide.model.requests import NO_IDS


def link(ground: Ground, number: int, seams: dict[int, Ref | None]) -> np.ndarray:
    """A core row in the halo is in a fragment here and in one of its owner's: those are one cluster."""
    links, folder = [Partition().links], ground.run.folder
    if file := seams[number]:
        seam = folder.read(file)
        for owner, rows in group(ground.tiling.owners(ground.points(seam))).items():
            if owner != number:
                require(seams[owner], "the partitions")
                ours, theirs = seam.take(rows), folder.read(*filter(None, [seams[owner]]))
                found = rows_of(theirs.ids, ours.ids)
                require((found != ABSENT).all(), "the partitions")
                here, there, _ = count_overlaps(ours["fragment"], theirs["fragment"][found])
                links.append(np.column_stack([here, np.full(len(here), owner), there]))
    return np.concatenate(links)


def connect(starts: np.ndarray, links: list[np.ndarray]) -> np.ndarray:
    """The cluster of every fragment. Each partition's fragments are numbered from its entry in ``starts``."""
    from scipy.sparse import coo_array
    from scipy.sparse.csgraph import connected_components

    here = np.concatenate([start + lines[:, 0] for start, lines in zip(starts, links, strict=False)])
    there = np.concatenate([starts[lines[:, 1]] + lines[:, 2] for lines in links])
    graph = coo_array((np.ones(len(here), bool), (here, there)), shape=(starts[-1], starts[-1]))
    return np.asarray(connected_components(graph, directed=False)[1], np.int64)


class Passage(NamedTuple):
    """A partition before and after a refresh."""

    folder: Folder
    tiling: Tiling
    number: int
    source: Partition
    partition: Partition
    departures: list[Ref]

    def histories(self) -> Records:
        """The rows that it owns or deleted: ``before``, ``was_core``, ``fragment`` and ``is_core``."""
        labels, flags = np.empty(0, np.int64), np.empty(0, bool)
        parts = [Records(NO_IDS, {"before": labels, "was_core": flags, "fragment": labels, "is_core": flags})]
        told = self.folder.read(*self.departures) if self.departures else parts[0].plus(gone=flags)
        if self.partition.engine:
            rows = owned_rows(self.folder, self.tiling, self.number, self.partition.engine)[0]
            before, was_core = np.full(len(rows), GONE), np.zeros(len(rows), bool)
            for past in (self._past(), told):  # a corrected row's old owner knows best
                if past is not None and len(past):
                    found = rows_of(past.ids, rows.ids)
                    known = found != ABSENT
                    before[known], was_core[known] = (
                        past["before"][found[known]],
                        past["was_core"][found[known]],
                    )
            parts.append(rows.plus(before=before, was_core=was_core))
        gone = told.take(told["gone"])
        return join([*parts, gone.plus(fragment=np.full(len(gone), GONE), is_core=np.zeros(len(gone), bool))])

    def _past(self) -> Records | None:
        if not self.source.engine:
            return None
        rows = standings(read_facts(self.folder.load(self.source.engine))[1])
        return rows.plus(before=self.source.label(rows["fragment"]), was_core=rows["is_core"])


class Tally(NamedTuple):
    """Counts for each pair of an old cluster id and a new fragment, either of which may be negative."""

    rows: Overlaps
    cores: Overlaps  # rows that are core before and after

    @classmethod
    def unchanged(cls, partition: Partition) -> "Tally":
        """In a first load no fragment has an id yet, so this is empty."""
        known = len(partition.ids)
        pairs = partition.ids, np.arange(known)
        return cls(Overlaps(*pairs, partition.sizes[:known]), Overlaps(*pairs, partition.cores[:known]))

    def changed(self, partition: Partition) -> int:
        before, fragments, counts = self.rows
        return int(counts[before != final_labels(partition, fragments)].sum())


def final_labels(partition: Partition, fragments: np.ndarray) -> np.ndarray:
    return np.where(fragments == GONE, GONE, partition.label(np.maximum(fragments, -1)))


def tally(passage: Passage) -> Tally:
    rows = passage.histories()
    before, fragments, always = rows["before"], rows["fragment"], rows["was_core"] & rows["is_core"]
    old, new, counts = count_overlaps(before - GONE, fragments - GONE)
    return Tally(Overlaps(old + GONE, new + GONE, counts), count_overlaps(before[always], fragments[always]))


def name_clusters(
    old: Manifest,
    sizes: np.ndarray,
    anchors: np.ndarray,
    clusters: Sequence[np.ndarray],
    tallies: Sequence[Tally],
) -> Lineage:
    """``sizes`` and ``anchors`` are those of all fragments; ``clusters`` has their clusters, by partition."""
    (old_ids, old_sizes), cluster_of = old.clusters(), np.concatenate(clusters)
    new_sizes = np.bincount(cluster_of, sizes).astype(np.int64)
    overlaps = count_overlaps(
        old_ids.searchsorted(np.concatenate([each.cores.old for each in tallies])),
        np.concatenate([local[each.cores.new] for local, each in zip(clusters, tallies, strict=False)]),
        np.concatenate([each.cores.shared for each in tallies]),
    )
    least = least_by(cluster_of, anchors, len(new_sizes))
    return carry_ids(old_ids, old_sizes, new_sizes, overlaps, least.__getitem__, old.next_cluster)
