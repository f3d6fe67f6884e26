"""Range searches. A *walk* is a stack of entries still to visit; its first cell holds its height."""

import numpy as np

from densetide.index.distance import FANOUT, LEAF, Ball, boxes_near, is_tight, rows_near_box
from densetide.index.tree import NONE, Tree, box_of, holds_leaf
from densetide.runtime.jit import helper
from densetide.runtime.primitives import column, first_lane, lanes, prefetch, scratch
from densetide.runtime.vectors import MAXIMUM

WALK = 32 * FANOUT  # cells in a walk: enough for a tree of 32 levels
_BOXES_TELL = 64  # columns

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
def open_nearest_first(tree: Tree, walk: np.ndarray, entry: int, box: Box, ball: Ball) -> None:
    """Open an entry's node, or the root for NONE, so that entries which touch the box are visited first.

    Below a box that is a single point all rows are equal, so one of its entries is enough.
    """
    node = tree.head[0].root if entry == NONE else tree.children[entry]
    wanted, touch = tree.nodes[node].used, Ball(MAXIMUM, 0.0)
    if entry != NONE:
        low, high = box_of(tree, entry)
        wanted = wanted & -wanted if is_tight(low, high, touch) else wanted
    touching = boxes_near(tree.boxes[node], wanted, box[0], box[1], touch)
    open_node(tree, walk, node, wanted & ~touching, box, ball)
    for lane in lanes(touching):
        walk[0] += 1
        walk[walk[0]] = node * FANOUT + lane


@helper
def prefetch_children(tree: Tree, walk: np.ndarray, below: int) -> None:
    """Start loading what the entries above a height lead to, so that their cache misses overlap."""
    size = tree.points.shape[1] * LEAF  # a leaf's block and a node's boxes are the same size
    for height in range(below + 1, walk[0] + 1):
        child, is_leaf = tree.children[walk[height]], holds_leaf(tree, walk[height])
        for at in range(child * size, child * size + min(size, 96), 8):
            prefetch(tree.points, at) if is_leaf else prefetch(tree.boxes, at)
        if is_leaf:
            prefetch(tree.leaves, child)
            prefetch(tree.rows, child * LEAF)
            prefetch(tree.rows, child * LEAF + LEAF // 2)
        else:
            prefetch(tree.nodes, child)
            prefetch(tree.children, child * FANOUT)


@helper
def pop(walk: np.ndarray) -> int:
    walk[0] -= 1
    return walk[walk[0] + 1]


@helper
def start_at_root(tree: Tree, walk: np.ndarray, box: Box, ball: Ball) -> None:
    root, used = tree.head[0].root, tree.nodes[tree.head[0].root].used
    walk[0], walk[1] = int(used == 1), root * FANOUT  # an only child is not worth a scan
    if used != 1:
        open_node(tree, walk, root, -1, box, ball)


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
def rows_in_range(tree: Tree, entry: int, block: np.ndarray, rows: int, ball: Ball) -> int:
    """The rows of a block that may have neighbours below an entry. Boxes of very wide rows rule out too little."""
    if len(block) > _BOXES_TELL and holds_leaf(tree, entry):
        return rows
    low, high = box_of(tree, entry)
    return rows_near_box(block, rows, low, high, ball)


@helper
def next_leaf(
    tree: Tree, walk: np.ndarray, block: np.ndarray, rows: int, box: Box, ball: Ball
) -> tuple[int, int]:
    """The next leaf within range of some ``rows`` of a block, and which rows; no rows at the end."""
    while walk[0] and rows:
        entry = pop(walk)
        near = rows_in_range(tree, entry, block, rows, ball)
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
