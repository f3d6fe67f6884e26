"""The client's side of steps 3 to 8: from rows to add and to remove, to named clusters and a delta."""

from collections import Counter
from dataclasses import replace
from typing import NamedTuple

import numpy as np

from densetide.core.identity import Lineage
from densetide.distributed.balancing import balance
from densetide.distributed.catalog import Catalog, Partition
from densetide.distributed.deltas import Comparison, compare, write_piece
from densetide.distributed.flows import Flow, in_loads
from densetide.distributed.folder import Ref, Writer, deliver
from densetide.distributed.joining import connect, fragments_of, link, name_clusters
from densetide.distributed.partition import Applied, Ground, Place, apply, route
from densetide.distributed.records import Records, group
from densetide.distributed.tiling import Sample, halo_width
from densetide.distributed.workers import Workers
from densetide.exact.settings import Settings
from densetide.model.head import Head
from densetide.model.rows import StoredRows


class Routed(NamedTuple):
    """A change that has reached its partitions, and changed none yet."""

    ground: Ground
    old: Catalog
    sources: list[int]  # for each partition, the old one that it is, or is split from
    adding: dict[int, list[Ref]]
    removing: dict[int, list[Ref]]


class Joined(NamedTuple):
    """Partitions that are up to date, but for the ids of their clusters."""

    routed: Routed
    applied: dict[int, Applied]
    partitions: list[Partition]
    clusters: list[np.ndarray]  # for each partition, the cluster of each fragment

    def place(self, number: int) -> Place:
        ground = self.routed.ground
        return Place(ground.writer.folder, ground.tiling, number, self.partitions[number])

    def named(self, ids: np.ndarray) -> Catalog:
        pairs = zip(self.partitions, self.clusters, strict=True)
        partitions = tuple(each._replace(ids=ids[local]) for each, local in pairs)
        return replace(self.routed.old, tiling=self.routed.ground.tiling, partitions=partitions)


def route_rows(
    workers: Workers,
    writer: Writer,
    old: Catalog,
    settings: Settings,
    nothing: Records,
    added: list[Flow],
    removed: list[Flow],
    least: int,
) -> Routed:
    samples = (_sample(flows, nothing, settings) for flows in (added, removed))
    tiling, sources = balance(workers, writer.folder, old, settings, next(samples), next(samples), least)
    ground = Ground(writer, settings, tiling, nothing)
    adds, removals = ([(ground, files) for files in in_loads(flows)] for flows in (added, removed))
    bundles = workers.map("routing", route, adds + removals)
    writer.discard("change")
    return Routed(ground, old, sources, deliver(bundles[: len(adds)]), deliver(bundles[len(adds) :]))


def _sample(flows: list[Flow], nothing: Records, settings: Settings) -> Sample:
    rows, amounts = Sample.joined([Sample.of(nothing["coordinates"]), *(flow.sample for flow in flows)])
    return Sample(np.nan_to_num(settings.space.project(rows)), amounts)


def update_partitions(workers: Workers, routed: Routed) -> Joined:
    ground, old, sources, adding, removing = routed
    heirs = Counter(sources)
    calls = {
        number: (
            ground,
            number,
            old.partitions[source],
            heirs[source] > 1,
            adding.get(number, []),
            removing.get(number, []),
        )
        for number, source in enumerate(sources)
        if heirs[source] > 1 or number in adding or number in removing
    }
    applied = workers.each("clustering", apply, calls)
    ground.writer.discard("share")
    partitions = [
        applied[number].partition if number in applied else old.partitions[number]
        for number in range(len(sources))
    ]
    for number, links in _link(workers, ground, partitions, applied).items():
        partitions[number] = partitions[number]._replace(links=links)
    starts = np.cumsum([0, *(len(each.sizes) for each in partitions)])
    [cluster_of] = workers.map("joining", connect, [(starts, [each.links for each in partitions])])
    return Joined(routed, applied, partitions, np.split(cluster_of, starts[1:-1]))


def _link(
    workers: Workers, ground: Ground, partitions: list[Partition], applied: dict[int, Applied]
) -> dict[int, np.ndarray]:
    tiling, halo = ground.tiling, halo_width(ground.settings)
    calls = {
        number: (ground, number, {other: partitions[other].seam for other in tiling.neighbours(number, halo)})
        for number in {other for number in applied for other in tiling.neighbours(number, halo)}
        if partitions[number].seam
    }
    return workers.each("linking", link, calls)


def carry_over(workers: Workers, joined: Joined, old: Head) -> tuple[Catalog, Lineage, list[Comparison]]:
    """Name the clusters by the usual matching."""
    routed, applied, partitions, clusters = joined
    told = deliver(each.departures for each in applied.values())
    calls = {
        number: (
            routed.ground.writer,
            joined.place(number),
            routed.old.partitions[routed.sources[number]],
            each.arrivals,
            told.get(number, []),
        )
        for number, each in applied.items()
        if old.run
    }
    compared = workers.each("comparing", compare, calls)
    comparisons = [
        compared.get(number) or Comparison.unchanged(each) for number, each in enumerate(partitions)
    ]
    # The first clusters are numbered by their first core row, as on one machine.
    keys = (
        [each.anchors for each in partitions]
        if old.census.rows
        else [each.first_places for each in applied.values()]
    )
    anchors = np.concatenate([key for key in keys if key is not None and len(key)] or [np.empty((0, 1))])
    sizes = np.concatenate([each.sizes for each in partitions])
    lineage = name_clusters(old, sizes, anchors, clusters, [each.shared for each in comparisons])
    return joined.named(lineage.ids), lineage, comparisons


def name_as(workers: Workers, joined: Joined, witnesses: StoredRows) -> Catalog:
    """Give each cluster the label of the one core row that the witnesses have of it."""
    ground, ids = joined.routed.ground, np.full(np.concatenate(joined.clusters).max(initial=-1) + 1, -1)
    if len(witnesses):
        shares = group(ground.tiling.owners(ground.settings.space.project(witnesses.values.coordinates)))
        calls = {number: (joined.place(number), witnesses.ids.take(rows)) for number, rows in shares.items()}
        for number, fragments in workers.each("naming", fragments_of, calls).items():
            ids[joined.clusters[number][fragments]] = witnesses.labels[shares[number]]
    return joined.named(ids)


def write_deltas(
    workers: Workers, writer: Writer, catalog: Catalog, comparisons: list[Comparison]
) -> tuple[list[Ref], int]:
    """The pieces of the run's delta, and how many labels changed. A merge or a split reaches far partitions."""
    calls = [
        (writer, Place(writer.folder, catalog.tiling, number, partition), comparison)
        for number, (partition, comparison) in enumerate(zip(catalog.partitions, comparisons, strict=True))
        if comparison.listed or comparison.departures or comparison.renamed(partition).any()
    ]
    pieces = workers.map("recording", write_piece, calls)
    return [file for file, _ in pieces if file], sum(changed for _, changed in pieces)
