"""The tree's arrays, and the small steps that keep them consistent.

Rows live in leaves, column by column, so that one vector loop tests them all. A *slot* is a position
in a leaf (``leaf * LEAF + lane``); an *entry* is a position in a node (``node * FANOUT + lane``), and
holds the box of one child. Each row carries two bits that follow it when it moves: ``marked``, which
DBSCAN uses for core rows, and ``flagged``, a to-do note.
"""

import math
from typing import NamedTuple

import numpy as np

from densetide.index.distance import FANOUT, LEAF
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.primitives import column, lane_range

NONE = -1
UNLISTED = 0  # ``next_flagged`` counts leaves from 1, so that zeroed memory is a valid leaf
_SPARE_VALUES = 2**20

# ``entry`` is the parent's entry for this leaf or node; in a free one, it is the next free one.
_LEAF = np.dtype(
    [("used", "i8"), ("marked", "i8"), ("flagged", "i8"), ("entry", "i4"), ("next_flagged", "i4")], align=True
)
_NODE = np.dtype([("used", "i8"), ("entry", "i4"), ("level", "i4")], align=True)
_HEAD = np.dtype(
    [(name, "i8") for name in ("root", "leaves", "nodes", "free_leaf", "free_node", "first_flagged")],
    align=True,
)


class Tree(NamedTuple):
    points: np.ndarray  # (leaves, columns, LEAF) coordinates
    rows: np.ndarray  # (leaves * LEAF,) the row in each slot
    leaves: np.ndarray  # a record for each leaf
    boxes: np.ndarray  # (nodes, 2, columns, FANOUT) low and high corners
    children: np.ndarray  # (nodes * FANOUT,) a leaf below a node of level 0, else a node
    nodes: np.ndarray  # a record for each node
    slots: np.ndarray  # (rows,) the slot of each row
    head: np.ndarray  # one record


def empty_tree(columns: int, leaves: int, rows: int) -> Tree:
    """Arrays with room for so many leaves and row numbers. Room that is never used is only reserved."""
    nodes = leaves // 3 + 3  # a packed tree's nodes, and the splits of one insertion
    return Tree(
        aligned_zeros((leaves, columns, LEAF)),
        np.empty(leaves * LEAF, np.int32),
        np.zeros(leaves, _LEAF),
        aligned_zeros((nodes, 2, columns, FANOUT)),
        np.empty(nodes * FANOUT, np.int32),
        np.zeros(nodes, _NODE),
        np.empty(rows, np.int32),
        np.array([(0, 0, 0, NONE, NONE, NONE)], _HEAD),
    )


def spare_rows(most: int, width: int) -> int:
    """How much room to start with: ``most`` rows, or fewer if they are so wide that it would be many megabytes."""
    return max(1, min(most, _SPARE_VALUES // max(width, 1)))


def aligned_zeros(shape: tuple[int, ...], dtype: type = np.float64) -> np.ndarray:
    """Zeros that start on a cache line, so that no vector load straddles two."""
    size = math.prod(shape)
    memory: np.ndarray = np.zeros(size + 16, dtype)
    start = -memory.__array_interface__["data"][0] % 64 // memory.itemsize
    return memory[start : start + size].reshape(shape)


def first_chunk(tree: Tree) -> int:
    """How many searches to run before looking at the clock. With wide rows, one may read the whole tree."""
    return 16 if tree.points.shape[1] < 16 else 1


def with_more_room(tree: Tree) -> Tree:
    """A copy with twice the leaves and nodes."""
    larger = empty_tree(tree.points.shape[1], 2 * len(tree.leaves) + 1, len(tree.slots))
    for new, old in zip(larger, tree, strict=True):
        new[: len(old)] = old
    return larger


@helper
def box_of(tree: Tree, entry: int) -> tuple[np.ndarray, np.ndarray]:
    boxes = tree.boxes[entry // FANOUT]
    return column(boxes[0], entry % FANOUT), column(boxes[1], entry % FANOUT)


@helper
def holds_leaf(tree: Tree, entry: int) -> bool:
    return tree.nodes[entry // FANOUT].level == 0


@helper
def attach(tree: Tree, entry: int, child: int) -> None:
    """Hang a leaf or a node from an entry."""
    tree.children[entry] = child
    tree.nodes[entry // FANOUT].used |= 1 << entry % FANOUT
    if holds_leaf(tree, entry):
        tree.leaves[child].entry = entry
    else:
        tree.nodes[child].entry = entry


@helper
def contents(tree: Tree, entry: int) -> tuple[np.ndarray, np.ndarray, int]:
    """The low corners, high corners and used lanes of an entry's child, be it a leaf or a node."""
    child = tree.children[entry]
    if holds_leaf(tree, entry):
        return tree.points[child], tree.points[child], tree.leaves[child].used
    return tree.boxes[child, 0], tree.boxes[child, 1], tree.nodes[child].used


@helper
def tighten(tree: Tree, entry: int) -> bool:
    """Make an entry's box the smallest around its child; say whether it changed."""
    lows, highs, used = contents(tree, entry)
    low, high = box_of(tree, entry)
    changed = False
    for axis in range(len(low)):
        least, most = lane_range(lows[axis], highs[axis], used)
        changed |= least != low[axis] or most != high[axis]
        low[axis], high[axis] = least, most
    return changed


@helper
def place(tree: Tree, slot: int, row: int, point: np.ndarray) -> None:
    """Put a row in a free slot. The boxes above it are the caller's to mend."""
    target = column(tree.points[slot // LEAF], slot % LEAF)
    for axis in range(len(point)):
        target[axis] = point[axis]
    tree.rows[slot], tree.slots[row] = row, slot
    tree.leaves[slot // LEAF].used |= 1 << slot % LEAF


@helper
def flag(tree: Tree, leaf: int, rows: int) -> None:
    """Flag rows of a leaf, and keep the leaf on the list that ``flagged_rows`` reads."""
    record = tree.leaves[leaf]
    record.flagged |= rows
    if rows and record.next_flagged == UNLISTED:
        record.next_flagged = tree.head[0].first_flagged
        tree.head[0].first_flagged = leaf + 1


@helper
def carry_bits(tree: Tree, slot: int, target: Tree, target_slot: int) -> None:
    """Give a row that has moved the mark and the flag that it had."""
    record, leaf, lane = tree.leaves[slot // LEAF], target_slot // LEAF, target_slot % LEAF
    target.leaves[leaf].marked |= (record.marked >> slot % LEAF & 1) << lane
    flag(target, leaf, (record.flagged >> slot % LEAF & 1) << lane)


@inner_kernel
def flagged_rows(tree: Tree, marked: bool, clear: bool, found: np.ndarray) -> int:
    """Write (leaf, mask) for the flagged rows that are marked, or that are not; return how many."""
    count, listed = 0, tree.head[0].first_flagged
    while listed != NONE:
        record = tree.leaves[listed - 1]
        rows = record.flagged & (record.marked if marked else ~record.marked)
        if rows:
            found[count, 0], found[count, 1] = listed - 1, rows
            count += 1
        listed = record.next_flagged
        if clear:
            record.flagged, record.next_flagged = 0, UNLISTED
    if clear:
        tree.head[0].first_flagged = NONE
    return count
