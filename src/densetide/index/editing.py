"""Insert and delete rows. Boxes stay tight, all leaves stay at one depth, and emptied ones are reused."""

import numpy as np

from densetide.index.choices import choose_split, choose_subtree
from densetide.index.distance import FANOUT, LEAF
from densetide.index.tree import (
    NONE,
    Tree,
    attach,
    box_of,
    carry_bits,
    contents,
    holds_leaf,
    place,
    tighten,
    with_more_room,
)
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.primitives import column, count_lanes, first_lane, lanes

_STRIDE = 4096  # rows between two chances for Ctrl-C


def insert_rows(tree: Tree, points: np.ndarray, rows: np.ndarray) -> Tree:
    """Insert ``points`` under the numbers ``rows``. Returns the tree, which is a copy if it had to grow."""
    done = 0
    while done < len(rows):
        stop = min(done + _STRIDE, len(rows))
        done = _insert_rows(tree, points, rows, done, stop)
        if done < stop:
            tree = with_more_room(tree)
    return tree


@inner_kernel
def _insert_rows(tree: Tree, points: np.ndarray, rows: np.ndarray, start: int, stop: int) -> int:
    for at in range(start, stop):
        if not has_room(tree):
            return at
        insert_row(tree, rows[at], points[at])
    return stop


@helper
def has_room(tree: Tree) -> bool:
    """Whether one more row can be inserted, even if it splits a node on every level."""
    head = tree.head[0]
    return head.leaves < len(tree.leaves) and head.nodes + tree.nodes[head.root].level + 2 <= len(tree.nodes)


@helper
def insert_row(tree: Tree, row: int, point: np.ndarray) -> None:
    """Full children are split on the way down, so a parent always has room for the new half."""
    node, wanted = _root_with_room(tree), -1
    while True:
        entry = node * FANOUT + choose_subtree(tree, node, tree.nodes[node].used & wanted, point, point)
        lows, _, used = contents(tree, entry)
        if count_lanes(used) == lows.shape[1]:
            # Choose between the halves only: the node may have no room for a second split.
            wanted = 1 << entry % FANOUT | 1 << _split(tree, entry) % FANOUT
            continue
        low, high = box_of(tree, entry)
        for axis in range(len(point)):
            low[axis], high[axis] = min(low[axis], point[axis]), max(high[axis], point[axis])
        if holds_leaf(tree, entry):
            place(tree, tree.children[entry] * LEAF + first_lane(~used), row, point)
            return
        node, wanted = tree.children[entry], -1


@helper
def _root_with_room(tree: Tree) -> int:
    head = tree.head[0]
    old = tree.nodes[head.root]
    if old.used == 0:
        old.level = 0
        tighten(tree, _add_child(tree, head.root))
    elif count_lanes(old.used) == FANOUT:
        root = _new_node(tree, old.level + 1)
        attach(tree, root * FANOUT, head.root)
        tighten(tree, root * FANOUT)
        head.root, tree.nodes[root].entry = root, NONE
    return head.root


@helper
def _new_node(tree: Tree, level: int) -> int:
    head = tree.head[0]
    if head.free_node == NONE:
        node, head.nodes = head.nodes, head.nodes + 1
    else:
        node, head.free_node = head.free_node, tree.nodes[head.free_node].entry
    tree.nodes[node].level = level
    return node


@helper
def _add_child(tree: Tree, node: int) -> int:
    """Give a node one more, empty, child; return its entry."""
    head, entry = tree.head[0], node * FANOUT + first_lane(~tree.nodes[node].used)
    if not holds_leaf(tree, entry):
        child = _new_node(tree, tree.nodes[node].level - 1)
    elif head.free_leaf == NONE:
        child, head.leaves = head.leaves, head.leaves + 1
    else:
        child, head.free_leaf = head.free_leaf, tree.leaves[head.free_leaf].entry
    attach(tree, entry, child)
    return entry


@helper
def _drop_child(tree: Tree, entry: int) -> None:
    head, child = tree.head[0], tree.children[entry]
    tree.nodes[entry // FANOUT].used &= ~(1 << entry % FANOUT)
    if holds_leaf(tree, entry):
        tree.leaves[child].entry, head.free_leaf = head.free_leaf, child
    else:
        tree.nodes[child].entry, head.free_node = head.free_node, child


@helper
def _split(tree: Tree, entry: int) -> int:
    """Returns the entry of the new half."""
    lows, highs, _ = contents(tree, entry)
    low, high = box_of(tree, entry)
    sibling = _add_child(tree, entry // FANOUT)
    _move(tree, entry, choose_split(lows, highs, low, high), sibling)
    tighten(tree, entry)
    return sibling


@helper
def _move(tree: Tree, entry: int, leaving: int, sibling: int) -> None:
    """Move some lanes of one child to a sibling that has room, and mend the sibling's box."""
    source, target = tree.children[entry], tree.children[sibling]
    for lane in lanes(leaving):
        if holds_leaf(tree, entry):
            slot, free = source * LEAF + lane, target * LEAF + first_lane(~tree.leaves[target].used)
            place(tree, free, tree.rows[slot], column(tree.points[source], lane))
            carry_bits(tree, slot, tree, free)
            _vacate(tree, slot)
        else:
            moved = target * FANOUT + first_lane(~tree.nodes[target].used)
            attach(tree, moved, tree.children[source * FANOUT + lane])
            tighten(tree, moved)
            tree.nodes[source].used &= ~(1 << lane)
    tighten(tree, sibling)


@helper
def _vacate(tree: Tree, slot: int) -> None:
    record, others = tree.leaves[slot // LEAF], ~(1 << slot % LEAF)
    record.used &= others
    record.marked &= others
    record.flagged &= others


@helper
def move_row(tree: Tree, row: int, point: np.ndarray) -> None:
    """Shift a row a little, within its leaf."""
    place(tree, tree.slots[row], row, point)
    entry = tree.leaves[tree.slots[row] // LEAF].entry
    while entry != NONE and tighten(tree, entry):
        entry = tree.nodes[entry // FANOUT].entry


@helper
def delete_row(tree: Tree, row: int) -> None:
    """Take a row out. A leaf or node left under a quarter full joins its nearest sibling, if it fits."""
    _vacate(tree, tree.slots[row])
    entry = tree.leaves[tree.slots[row] // LEAF].entry
    while entry != NONE:
        node, changed = entry // FANOUT, tighten(tree, entry)
        lows, _, used = contents(tree, entry)
        siblings = tree.nodes[node].used & ~(1 << entry % FANOUT)
        if used and siblings and 4 * count_lanes(used) < lows.shape[1]:
            low, high = box_of(tree, entry)
            sibling = node * FANOUT + choose_subtree(tree, node, siblings, low, high)
            if count_lanes(used) + count_lanes(contents(tree, sibling)[2]) <= lows.shape[1]:
                _move(tree, entry, used, sibling)
                used = 0
        if not used:
            _drop_child(tree, entry)
        elif not changed:
            return
        entry = tree.nodes[node].entry
