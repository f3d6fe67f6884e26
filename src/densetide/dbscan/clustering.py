"""DBSCAN from scratch."""

from typing import NamedTuple

import numpy as np

from densetide.dbscan.borders import Questions, Side, find_nearest_cores, probe_all, same_cluster_reach
from densetide.dbscan.cores import Density, find_cores
from densetide.dbscan.linking import Forest, empty_forest, find_root, group_cores, link_cores
from densetide.index.distance import LEAF, Ball
from densetide.index.sieve import make_sieve
from densetide.index.tree import NONE, Tree, first_chunk
from densetide.runtime.jit import inner_kernel, kernel
from densetide.runtime.primitives import lanes
from densetide.runtime.threads import run

NOISE = -1


class Clustering(NamedTuple):
    labels: np.ndarray  # int32 by row: clusters are numbered by their first core row
    is_core: np.ndarray
    n_clusters: int
    scans: int = 0  # a measure of the work that it took


def cluster(tree: Tree, density: Density, n_rows: int, threads: int, link: Ball | None = None) -> Clustering:
    """Cluster the rows of a freshly packed tree, and leave its core rows marked.

    Core rows are joined within ``link``, which is the density's own ball unless given. Memory is a
    few integers a row, however many neighbours they have.
    """
    probes, sieve = probe_all(tree), make_sieve(tree, density.ball, threads)
    leaves, verdicts = len(probes), find_cores(tree, sieve, density, probes, threads)
    tree.leaves["marked"][:leaves] = verdicts.cores
    probes[:, 1] &= ~verdicts.cores
    side, reach = Side(tree, sieve), same_cluster_reach(density.ball)
    nearest = find_nearest_cores(side, Questions(probes, verdicts.hints), side, reach, threads)
    scans = int(verdicts.scans.sum() + nearest.visits.sum()) // (4 if len(sieve.errors) else 1)

    forest = empty_forest(tree)
    link, sieve = (density.ball, sieve) if link is None else (link, make_sieve(tree, link, threads))
    run(group_cores, leaves, tree, link, forest, threads=threads, chunk=128)
    run(link_cores, leaves, tree, sieve, link, forest, threads=threads, chunk=first_chunk(tree))

    result = Clustering(np.empty(n_rows, np.int32), np.empty(n_rows, np.bool_), 0, scans)
    run(_label_rows, leaves, tree, forest, nearest.slots, result, threads=threads, chunk=256)
    forest.members[:] = 0  # done with, and the right size
    return result._replace(n_clusters=_number_clusters(result, forest.members))


@inner_kernel
def _label_rows(
    tree: Tree,
    forest: Forest,
    nearest: np.ndarray,
    result: Clustering,
    start: int,
    stop: int,
) -> None:
    """Label each row with the root slot of its cluster, doubled, plus one if the row is core."""
    for leaf in range(start, stop):
        record = tree.leaves[leaf]
        for lane in lanes(record.used):
            slot, label = leaf * LEAF + lane, 2 * NOISE
            if record.marked >> lane & 1:
                label = 2 * find_root(forest.parents, slot) + 1
            elif nearest[slot] != NONE:
                label = 2 * find_root(forest.parents, nearest[slot])
            result.labels[tree.rows[slot]] = label


@kernel
def _number_clusters(result: Clustering, numbers: np.ndarray) -> int:
    count = 0
    for row in range(len(result.labels)):
        label = result.labels[row]
        result.is_core[row] = label & 1
        if label & 1 and not numbers[label >> 1]:
            numbers[label >> 1] = count = count + 1
    for row in range(len(result.labels)):
        root = result.labels[row] >> 1
        result.labels[row] = NOISE if root == NOISE else int(numbers[root]) - 1
    return count
