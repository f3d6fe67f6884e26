"""The region query behind every incremental step."""

from typing import NamedTuple

import numpy as np

from densetide.dbscan.cores import Density, weigh
from densetide.exact.ledger import Ledger
from densetide.index.distance import farthest, is_tight, rows_near
from densetide.index.search import WALK, open_node, pop, prefetch_children, start_at_root
from densetide.index.tree import Tree, box_of, holds_leaf
from densetide.runtime.jit import helper
from densetide.runtime.primitives import scratch

_NEIGHBOURS = np.dtype([("leaf", "i8"), ("rows", "i8"), ("frontier", "i8")])
_VISIT = np.dtype([("slot", "i4"), ("next", "i4")])
_SEARCH = np.dtype([(name, "i4") for name in ("joined_to", "first", "last", "part")])


class Scene(NamedTuple):
    """The model as the incremental kernels see it.

    They keep one invariant at every step: the parts of the marked rows are exactly the connected
    components of the marked rows. Rows whose standing is in doubt are flagged in the tree.
    """

    tree: Tree
    density: Density
    ledger: Ledger
    region: np.ndarray  # the latest query's answer, a record for each leaf
    owners: np.ndarray  # the rest is scratch for ``splitting``
    visits: np.ndarray
    searches: np.ndarray


def new_scene(tree: Tree, density: Density, ledger: Ledger) -> Scene:
    return Scene(
        tree,
        density,
        ledger,
        np.empty(len(tree.leaves), _NEIGHBOURS),
        np.zeros(len(tree.rows), np.int32),
        np.empty(len(tree.slots), _VISIT),
        np.empty(len(tree.slots), _SEARCH),
    )


@helper
def query_region(scene: Scene, point: np.ndarray) -> int:
    """Write a point's neighbours to ``scene.region``; return how many leaves hold them.

    A *pile* is a subtree whose rows are all neighbours of the point and of each other. Once its
    cores outweigh the threshold, the rest of it must be core and in their cluster, so it is left out.
    """
    tree, density, ball = scene.tree, scene.density, scene.density.ball
    walk, count = scratch(WALK, np.int32), 0
    below_pile, weight = -1, 0  # the height of the walk without the pile, and its weight so far
    tally = scene.ledger.tally[0]
    tally.queries += 1
    start_at_root(tree, walk, (point, point), ball)
    while walk[0]:
        below_pile = below_pile if walk[0] > below_pile else -1
        entry, tally.budget = pop(walk), tally.budget - 1
        child = tree.children[entry]
        if holds_leaf(tree, entry):
            rows = rows_near(tree.points[child], tree.leaves[child].used, point, ball)
            if rows:
                scene.region[count].leaf, scene.region[count].rows, count = child, rows, count + 1
            if below_pile >= 0:
                weight += weigh(tree, density, child, tree.leaves[child].marked)
                walk[0] = below_pile if weight >= density.threshold else walk[0]
        else:
            low, high = box_of(tree, entry)
            if (
                below_pile < 0
                and is_tight(low, high, ball)
                and farthest(low, high, point, point, ball) <= ball.limit
            ):
                below_pile, weight = walk[0], 0
            height = walk[0]
            open_node(tree, walk, child, -1, (point, point), ball)
            if tree.nodes[child].level < 2:
                prefetch_children(tree, walk, height)
    return count
