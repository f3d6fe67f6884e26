"""Range searches. A *walk* is a stack of entries still to visit; its first cell holds its height."""

import numpy as np

from densetide.index.distance import FANOUT, Ball, boxes_near, rows_near_box
from densetide.index.tree import NONE, Tree, box_of, holds_leaf
from densetide.runtime.jit import helper
from densetide.runtime.primitives import column, first_lane, lanes, scratch

WALK = 32 * FANOUT  # cells in a walk: enough for a tree of 32 levels

Box = tuple[np.ndarray, np.ndarray]


@helper
def open_node(tree: Tree, walk: np.ndarray, node: int, wanted: int, box: Box, ball: Ball) -> None:
    """Add to a walk the ``wanted`` entries of a node that are within range of a box."""
    height = walk[0]
    for lane in lanes(boxes_near(tree.boxes[node], wanted & tree.nodes[node].used, box[0], box[1], ball)):
        height += 1
        walk[height] = node * FANOUT + lane
    walk[0] = height


@helper
def pop(walk: np.ndarray) -> int:
    walk[0] -= 1
    return walk[walk[0] + 1]


@helper
def start_at_root(tree: Tree, walk: np.ndarray, box: Box, ball: Ball) -> None:
    walk[0] = 0
    open_node(tree, walk, tree.head[0].root, -1, box, ball)


@helper
def start_beside(tree: Tree, walk: np.ndarray, leaf: int, box: Box, ball: Ball, earlier: bool) -> None:
    """Start a walk that meets a leaf's closest relatives first, and never the leaf itself.

    With ``earlier`` it meets only the leaves before this one, so that each pair is met once.
    """
    path = scratch(32, np.int64)
    height, entry = 0, tree.leaves[leaf].entry
    while entry != NONE:
        path[height], height = entry, height + 1
        entry = tree.nodes[entry // FANOUT].entry
    walk[0] = 0
    for level in range(height - 1, -1, -1):
        own = 1 << path[level] % FANOUT
        wanted = own - 1 if earlier else ~own
        if wanted:
            open_node(tree, walk, path[level] // FANOUT, wanted, box, ball)


@helper
def box_around(block: np.ndarray, rows: int, whole: Box) -> Box:
    """A box that holds some rows of a block: the row itself if there is one, else the ``whole`` box."""
    if rows & (rows - 1):
        return whole
    point = column(block, first_lane(rows))
    return point, point


@helper
def next_leaf(
    tree: Tree, walk: np.ndarray, block: np.ndarray, rows: int, box: Box, ball: Ball
) -> tuple[int, int]:
    """The next leaf within range of some ``rows`` of a block, and which rows; no rows at the end."""
    while walk[0] and rows:
        entry = pop(walk)
        low, high = box_of(tree, entry)
        near = rows_near_box(block, rows, low, high, ball)
        if near:
            if holds_leaf(tree, entry):
                return tree.children[entry], near
            open_node(tree, walk, tree.children[entry], -1, box_around(block, near, box), ball)
    return NONE, 0


@helper
def next_leaf_near(tree: Tree, walk: np.ndarray, point: np.ndarray, ball: Ball) -> int:
    """The next leaf within range of a point, or NONE."""
    while walk[0]:
        entry = pop(walk)
        if holds_leaf(tree, entry):
            return tree.children[entry]
        open_node(tree, walk, tree.children[entry], -1, (point, point), ball)
    return NONE
