"""Pass 3: the nearest core row within eps, for border rows and for rows to predict."""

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


def nearest_cores(tree: Tree, ball: Ball, points: np.ndarray, threads: int) -> np.ndarray:
    """For each point, a row in the cluster of its nearest core row within the ball, or NONE."""
    asking = pack(points, threads)
    probes, found = probe_all(asking), np.empty(len(asking.rows), np.int32)
    run(find_nearest_cores, len(probes), tree, ball, asking, probes, found, threads=threads, chunk=4)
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
    tree: Tree, ball: Ball, asking: Tree, probes: np.ndarray, found: np.ndarray, start: int, stop: int
) -> None:
    """Write ``found[probe * LEAF + lane]``: the slot of a core in the nearest core's cluster, or NONE.

    A core within half of eps ends the search: any nearer core is its neighbour, so in its cluster.
    """
    walk, best = scratch(WALK, np.int32), scratch(LEAF, np.float64)
    close_enough = ball.limit * (0.24 if ball.norm == SQUARES else 0.49)
    for at in range(start, stop):
        leaf, rows = probes[at, 0], probes[at, 1]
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
            cores = tree.leaves[other].marked
            for lane in lanes(near if cores else 0):
                point, held = column(block, lane), found[at * LEAF + lane]
                for hit in lanes(rows_near(tree.points[other], cores, point, Ball(ball.norm, best[lane]))):
                    core = column(tree.points[other], hit)
                    distance = farthest(point, point, core, core, ball)
                    if (
                        held == NONE
                        or distance < best[lane]
                        or (
                            distance == best[lane]
                            and comes_first(core, column(tree.points[held // LEAF], held % LEAF))
                        )
                    ):
                        held, best[lane] = other * LEAF + hit, distance
                found[at * LEAF + lane] = held
                rows &= ~(int(best[lane] < close_enough) << lane)
