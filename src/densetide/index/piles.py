"""Take a pile whole. A *pile* is a node whose rows are all neighbours of each other.

A pile that is light or has no core row never ends a search early, so each of its rows would read all the
others. Instead, the first search to meet it sums it up, and leaves the sum in a *memo* for the rest.
"""

import numpy as np

from densetide.index.distance import FANOUT, Ball, farthest, is_tight
from densetide.index.search import Box, box_around, open_node, pop, rows_in_range
from densetide.index.tree import NONE, Tree, box_of, holds_leaf
from densetide.runtime.jit import helper
from densetide.runtime.primitives import column, lanes

UNKNOWN = -1

_FEW_SEARCHES = 16
_NO_MEMO = np.empty(0, np.int64)


def new_memo(tree: Tree, searches: int) -> np.ndarray:
    """A cell for each node. A few searches go without, so that their cost does not grow with the tree."""
    return np.full(tree.head[0]["nodes"], UNKNOWN, np.int64) if searches > _FEW_SEARCHES else _NO_MEMO


@helper
def recall(memo: np.ndarray, node: int) -> int:
    return memo[node] if len(memo) else UNKNOWN


@helper
def remember(memo: np.ndarray, node: int, value: int) -> None:
    """Threads may race to do this, as they all find the same value."""
    if len(memo):
        memo[node] = value


@helper
def is_pile(tree: Tree, entry: int, ball: Ball) -> bool:
    if holds_leaf(tree, entry):
        return False
    low, high = box_of(tree, entry)
    return is_tight(low, high, ball)


@helper
def next_leaf_or_pile(
    tree: Tree, walk: np.ndarray, block: np.ndarray, rows: int, box: Box, ball: Ball
) -> tuple[int, int]:
    """The next entry within range of some ``rows`` of a block, and which rows; no rows at the end.

    It holds a leaf, or a pile that lies wholly within range of each of those rows.
    """
    while walk[0]:
        entry = pop(walk)
        near = rows_in_range(tree, entry, block, rows, ball)
        if near:
            if holds_leaf(tree, entry):
                return entry, near
            if is_pile(tree, entry, ball) and _all_cover(block, near, box_of(tree, entry), ball):
                return entry, near
            open_node(tree, walk, tree.children[entry], -1, box_around(block, near, box), ball)
    return NONE, 0


@helper
def _all_cover(block: np.ndarray, rows: int, box: Box, ball: Ball) -> bool:
    for lane in lanes(rows):
        point = column(block, lane)
        if farthest(box[0], box[1], point, point, ball) > ball.limit:
            return False
    return True


@helper
def start_below(walk: np.ndarray, entry: int) -> None:
    """Start a walk over every leaf below an entry."""
    walk[0], walk[1] = 1, entry


@helper
def next_leaf_below(tree: Tree, walk: np.ndarray) -> int:
    """The next leaf of such a walk, which must not have ended."""
    entry = pop(walk)
    while not holds_leaf(tree, entry):
        node = tree.children[entry]
        for lane in lanes(tree.nodes[node].used):
            walk[0] += 1
            walk[walk[0]] = node * FANOUT + lane
        entry = pop(walk)
    return tree.children[entry]
