"""Bulk insertion, after Goyal et al. (2009).

1. The batch is clustered on its own.
2. Its intersection points are found: the new rows within eps of an old row.
3. Incremental DBSCAN's rules are applied to those, and to the old rows that they make core.
4. The rest of the batch follows without a query, as each merge moves a whole cluster of the batch.
"""

from typing import NamedTuple

import numpy as np

from densetide.dbscan.borders import probe_all
from densetide.dbscan.clustering import NOISE, Clustering, cluster
from densetide.dbscan.cores import Density
from densetide.exact.budget import TooCostlyError, affordable_rows, check_budget
from densetide.exact.ledger import Ledger, assign, merge_parts, new_part
from densetide.exact.region import Scene, new_scene, query_region
from densetide.exact.review import find_turning_rows
from densetide.index.distance import LEAF, Ball, rows_near
from densetide.index.editing import insert_rows
from densetide.index.packing import pack, repack
from densetide.index.search import WALK, box_around, next_leaf, start_at_root
from densetide.index.tree import Tree, box_of, first_chunk, flag
from densetide.runtime.jit import helper, inner_kernel, kernel
from densetide.runtime.primitives import column, first_lane, lanes, scratch
from densetide.runtime.threads import run


class Arrivals(NamedTuple):
    """The rows to add. They are numbered from ``first``, which is where the model's rows end."""

    points: np.ndarray
    first: int
    intersects: np.ndarray  # filled by step 2


def insert_batch(
    scene: Scene, arrivals: Arrivals, known: Clustering | None, threads: int
) -> tuple[Scene, np.ndarray]:
    """Add rows, whose own clusters may be ``known``; return the scene and the batch's own labels.

    Afterwards the cores and their parts are right, and border rows in doubt are flagged.
    """
    labels, in_reach = cluster_batch(scene, arrivals, known, threads)
    if len(in_reach) > affordable_rows(arrivals.first + len(labels)):
        raise TooCostlyError
    run(find_intersection_points, len(in_reach), scene, arrivals, in_reach, chunk=first_chunk(scene.tree))
    check_budget(scene.ledger)
    scene = _index_batch(scene, arrivals, threads)
    promoted = find_turning_rows(scene, were_core=False, threads=threads)
    if len(promoted):
        run(connect_new_cores, len(promoted), scene, promoted, chunk=first_chunk(scene.tree))
        check_budget(scene.ledger)
    return scene, labels


def cluster_batch(
    scene: Scene, arrivals: Arrivals, known: Clustering | None, threads: int
) -> tuple[np.ndarray, np.ndarray]:
    """Step 1. Returns the batch's own labels, and its rows that come close to any of the model's leaves."""
    count = len(arrivals.points)
    density = Density(
        scene.density.ball,
        scene.density.weights[arrivals.first : arrivals.first + count],
        scene.density.threshold,
    )
    if (
        count < LEAF
        and (sum(density.weights.tolist()) if len(density.weights) else count) < density.threshold
    ):
        return np.full(count, NOISE), np.arange(count)  # too light to hold a core
    batch = pack(arrivals.points, threads)
    own = known or cluster(batch, density, count, threads)
    if scene.ledger.tally["parts"][0] + own.n_clusters >= len(scene.ledger.parts):
        raise TooCostlyError
    _adopt_clusters(scene.ledger, arrivals.first, own)
    probes, rows = probe_all(batch), np.empty(count, np.int64)
    scene.ledger.tally["queries"] += len(probes)
    run(_drop_far_leaves, len(probes), scene.tree, density.ball, batch, probes, threads=threads, chunk=64)
    return own.labels, rows[: _list_rows(batch.rows, probes, rows)]


@kernel
def _adopt_clusters(ledger: Ledger, first: int, own: Clustering) -> None:
    tally = ledger.tally[0]
    for at in range(len(own.labels)):
        if own.labels[at] != NOISE:
            assign(ledger, first + at, tally.parts + own.labels[at], own.is_core[at])
    tally.parts += own.n_clusters


@kernel
def _drop_far_leaves(tree: Tree, ball: Ball, batch: Tree, probes: np.ndarray, start: int, stop: int) -> None:
    """One query clears a whole leaf of the batch, if no leaf of the model is in range."""
    walk = scratch(WALK, np.int32)
    for leaf in range(start, stop):
        block, rows, box = batch.points[leaf], probes[leaf, 1], box_of(batch, batch.leaves[leaf].entry)
        start_at_root(tree, walk, box_around(block, rows, box), ball)
        if not next_leaf(tree, walk, block, rows, box, ball)[1]:
            probes[leaf, 1] = 0


@kernel
def _list_rows(rows: np.ndarray, probes: np.ndarray, found: np.ndarray) -> int:
    count = 0
    for at in range(len(probes)):
        for lane in lanes(probes[at, 1]):
            found[count], count = rows[probes[at, 0] * LEAF + lane], count + 1
    return count


@inner_kernel
def find_intersection_points(
    scene: Scene, arrivals: Arrivals, in_reach: np.ndarray, start: int, stop: int
) -> None:
    """Step 2, against the old rows alone. An intersection point that is core already merges clusters."""
    for at in range(start, stop):
        if scene.ledger.tally[0].budget <= 0:
            return
        leaves, row = query_region(scene, arrivals.points[in_reach[at]]), arrivals.first + in_reach[at]
        arrivals.intersects[in_reach[at]] = leaves > 0
        _doubt_non_cores(scene, leaves)
        if scene.ledger.is_core[row]:
            _merge_neighbours(scene, leaves, scene.ledger.part_of[row])


def _index_batch(scene: Scene, arrivals: Arrivals, threads: int) -> Scene:
    rows = np.arange(arrivals.first, arrivals.first + len(arrivals.points))
    if len(rows) > affordable_rows(arrivals.first):
        tree = repack(scene.tree, arrivals.points, rows, threads)
    else:
        tree = insert_rows(scene.tree, arrivals.points, rows)
    _mark_arrivals(tree, scene.ledger.is_core, arrivals)
    return scene if tree is scene.tree else new_scene(tree, scene.density, scene.ledger)


@inner_kernel
def _mark_arrivals(tree: Tree, is_core: np.ndarray, arrivals: Arrivals) -> None:
    for at in range(len(arrivals.points)):
        slot = tree.slots[arrivals.first + at]
        if is_core[arrivals.first + at]:
            tree.leaves[slot // LEAF].marked |= 1 << slot % LEAF
        elif arrivals.intersects[at]:
            flag(tree, slot // LEAF, 1 << slot % LEAF)


@inner_kernel
def connect_new_cores(scene: Scene, slots: np.ndarray, start: int, stop: int) -> None:
    """Step 3. A new core starts a cluster, joins the one beside it, or merges several."""
    tree, ledger = scene.tree, scene.ledger
    for at in range(start, stop):
        if ledger.tally[0].budget <= 0:
            return
        leaf, lane = slots[at] // LEAF, slots[at] % LEAF
        leaves = query_region(scene, column(tree.points[leaf], lane))
        _doubt_non_cores(scene, leaves)
        part = _merge_neighbours(scene, leaves, NOISE)
        assign(ledger, tree.rows[slots[at]], new_part(ledger) if part == NOISE else part, True)
        tree.leaves[leaf].marked |= 1 << lane


@helper
def _doubt_non_cores(scene: Scene, leaves: int) -> None:
    for at in range(leaves):
        near = scene.region[at]
        flag(scene.tree, near.leaf, near.rows & ~scene.tree.leaves[near.leaf].marked)


@helper
def _merge_neighbours(scene: Scene, leaves: int, part: int) -> int:
    """Merge ``part``, which may be NOISE, with those of the cores in the region; return the result."""
    tree = scene.tree
    for at in range(leaves):
        leaf = scene.region[at].leaf
        block, cores = tree.points[leaf], scene.region[at].rows & tree.leaves[leaf].marked
        while cores:
            lane = first_lane(cores)
            part = merge_parts(scene.ledger, part, scene.ledger.part_of[tree.rows[leaf * LEAF + lane]])
            cores &= cores - 1
            if cores:  # this core's own neighbours are in its part: spare the cache a look at each
                cores &= ~rows_near(block, cores, column(block, lane), scene.density.ball)
    return part
