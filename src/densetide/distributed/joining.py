"""Steps 6 and 7: join fragments into clusters, and give those their lasting ids."""

from collections.abc import Sequence

import numpy as np

from densetide.core.id_index import ABSENT, rows_of
from densetide.core.identity import Lineage, Overlaps, carry_ids, count_overlaps
from densetide.core.ids import Ids
from densetide.core.state import require
from densetide.distributed.catalog import Partition
from densetide.distributed.folder import Ref
from densetide.distributed.partition import Ground, Place, least_by
from densetide.distributed.records import group
from densetide.model.head import Head


def link(ground: Ground, number: int, seams: dict[int, Ref | None]) -> np.ndarray:
    """A core row in the halo is in a fragment here and in one of its owner's: those are one cluster."""
    links, folder = [Partition().links], ground.writer.folder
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


def name_clusters(
    old: Head,
    sizes: np.ndarray,
    anchors: np.ndarray,
    clusters: Sequence[np.ndarray],
    shared: Sequence[Overlaps],
) -> Lineage:
    """``sizes`` and ``anchors`` are those of all fragments.

    By partition, ``clusters`` has their clusters, and ``shared`` their overlaps with the old cluster ids.
    """
    census, cluster_of = old.census, np.concatenate(clusters)
    new_sizes = np.bincount(cluster_of, sizes).astype(np.int64)
    overlaps = count_overlaps(
        census.ids.searchsorted(np.concatenate([each.old for each in shared])),
        np.concatenate([local[each.new] for local, each in zip(clusters, shared, strict=True)]),
        np.concatenate([each.shared for each in shared]),
    )
    least = least_by(cluster_of, anchors, len(new_sizes))
    return carry_ids(
        census.ids, census.sizes, new_sizes, overlaps, least.__getitem__, old.counters.next_cluster
    )


def fragments_of(place: Place, ids: Ids) -> np.ndarray:
    """Of some core rows that a partition owns."""
    rows = place.owned_rows()[0].among(ids)
    require(len(rows) == len(ids) and rows["is_core"].all(), "the core rows")
    return np.asarray(rows["fragment"][rows_of(rows.ids, ids)])
