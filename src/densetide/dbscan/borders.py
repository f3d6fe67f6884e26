"""Pass 3: the nearest core row within eps, for border rows and for rows to predict."""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import LEAF, SQUARES, Ball, farthest, rows_near
from densetide.index.packing import pack
from densetide.index.search import WALK, box_around, next_leaf, start_at_root
from densetide.index.tree import NONE, Tree, box_of
from densetide.runtime.jit import helper, kernel
from densetide.runtime.primitives import column, lanes, scratch
from densetide.runtime.threads import run


def probe_all(tree: Tree) -> np.ndarray:
    """Probes for every row of a freshly packed tree."""
    probes = np.empty((int(tree.head[0]["leaves"]), 2), np.int64)
    probes[:, 0], probes[:, 1] = np.arange(len(probes)), tree.leaves["used"][: len(probes)]
    return probes


class Reach(NamedTuple):
    """How far to look for the nearest core, and the distance under which any core will do."""

    ball: Ball
    close_enough: float


def same_cluster_reach(ball: Ball) -> Reach:
    """A core within half of eps ends the search: any nearer core is its neighbour, so in its cluster."""
    return Reach(ball, ball.limit * (0.24 if ball.norm == SQUARES else 0.49))


def nearest_cores(tree: Tree, reach: Reach, points: np.ndarray, threads: int) -> np.ndarray:
    """For each point, its nearest marked row within reach, or NONE."""
    asking = pack(points, threads)
    probes, found = probe_all(asking), np.empty(len(asking.rows), np.int32)
    run(find_nearest_cores, len(probes), tree, reach, asking, probes, found, threads=threads, chunk=4)
    slots = found[asking.slots]
    return np.where(slots == NONE, NONE, tree.rows[slots])


@helper
def comes_first(point: np.ndarray, other: np.ndarray) -> bool:
    """Ties are settled by coordinates, so that they do not depend on the order of the rows."""
    for axis in range(len(point)):
        if point[axis] != other[axis]:
            return point[axis] < other[axis]
    return False


@kernel
def find_nearest_cores(
    tree: Tree, reach: Reach, asking: Tree, probes: np.ndarray, found: np.ndarray, start: int, stop: int
) -> None:
    """Write ``found[probe * LEAF + lane]``: the slot of that row's nearest marked row, or NONE."""
    walk, best, norm = scratch(WALK, np.int32), scratch(LEAF, np.float64), reach.ball.norm
    for at in range(start, stop):
        leaf, rows, ball = probes[at, 0], probes[at, 1], reach.ball
        if not rows:
            continue
        block, box = asking.points[leaf], box_of(asking, asking.leaves[leaf].entry)
        for lane in lanes(rows):
            found[at * LEAF + lane], best[lane] = NONE, ball.limit
        start_at_root(tree, walk, box_around(block, rows, box), ball)
        while True:
            other, near = next_leaf(tree, walk, block, rows, box, ball)
            if not near:
                break
            if not tree.leaves[other].marked:
                continue
            for lane in lanes(near):
                slot, point = at * LEAF + lane, column(block, lane)
                found[slot], best[lane] = _improve(tree, other, point, found[slot], Ball(norm, best[lane]))
                rows &= ~(int(found[slot] != NONE and best[lane] < reach.close_enough) << lane)
            limit = 0.0
            for lane in lanes(rows):
                limit = max(limit, best[lane])
            ball = Ball(norm, limit)


@helper
def _improve(tree: Tree, leaf: int, point: np.ndarray, held: int, ball: Ball) -> tuple[int, float]:
    """The nearer of the slot ``held``, which is at the edge of the ball, and a leaf's marked rows."""
    best = ball.limit
    for lane in lanes(rows_near(tree.points[leaf], tree.leaves[leaf].marked, point, ball)):
        core = column(tree.points[leaf], lane)
        distance = farthest(point, point, core, core, ball)
        tied = held != NONE and distance == best
        if comes_first(core, column(tree.points[held // LEAF], held % LEAF)) if tied else distance <= best:
            held, best = leaf * LEAF + lane, distance
    return held, best
