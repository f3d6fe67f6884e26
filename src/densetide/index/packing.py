"""Bulk loading: cut the spatial order into leaves, and those into nodes, where rows parted earliest."""

import numpy as np

from densetide.index.distance import FANOUT, LEAF
from densetide.index.ordering import sort_rows
from densetide.index.sieve import WIDE
from densetide.index.tree import NONE, Tree, attach, carry_bits, empty_tree, place, tighten
from densetide.runtime.jit import helper, inner_kernel, kernel
from densetide.runtime.primitives import lanes, prefetch
from densetide.runtime.threads import run

_LEAST_ROWS, _LEAST_BOXES = 10, 4
_LEAST_WIDE_ROWS = 28  # boxes rule out little there, so full leaves matter more than tight ones


def pack(points: np.ndarray, threads: int = 1, capacity: int = 0) -> Tree:
    """A tree of rows 0..n-1, with room for row numbers below ``capacity``."""
    order = sort_rows(points, threads)
    starts = order.spare if len(points) > LEAF else np.empty(2, np.int32)
    least = _LEAST_WIDE_ROWS if points.shape[1] >= WIDE else _LEAST_ROWS
    count = _cut_leaves(order.depths, len(points), least, starts)
    capacity = max(capacity, len(points))
    tree = empty_tree(points.shape[1], count + (capacity - len(points)) // 8 + 1, capacity)
    _build_nodes(tree, order.depths[starts[:count]])
    run(_fill_leaves, count, tree, points, order.rows, starts, threads=threads, chunk=128)
    _fill_nodes(tree)
    return tree


@helper
def _next_cut(depths: np.ndarray, start: int, count: int, least: int, most: int) -> int:
    if count - start <= most:
        return count
    best, shallowest = start + most, depths[start + most]
    for at in range(start + most - 1, start + least - 1, -1):
        if depths[at] < shallowest:
            best, shallowest = at, depths[at]
    return best


@kernel
def _cut_leaves(depths: np.ndarray, count: int, least: int, starts: np.ndarray) -> int:
    leaves = starts[0] = 0
    while starts[leaves] < count:
        starts[leaves + 1] = _next_cut(depths, starts[leaves], count, least, LEAF)
        leaves += 1
    return leaves


@inner_kernel
def _build_nodes(tree: Tree, depths: np.ndarray) -> None:
    """Group each level into the next. Nodes are numbered bottom up, and ``depths`` is used up."""
    head = tree.head[0]
    head.leaves = count = len(depths)
    level = first_child = 0
    while level == 0 or count > 1:
        first_node, start = head.nodes, 0
        while start < count or head.nodes == 0:
            stop = _next_cut(depths, start, count, _LEAST_BOXES, FANOUT)
            tree.nodes[head.nodes].level = level
            for child in range(start, stop):
                attach(tree, head.nodes * FANOUT + child - start, first_child + child)
            if count:
                depths[head.nodes - first_node] = depths[start]
            head.nodes, start = head.nodes + 1, stop
        level, first_child, count = level + 1, first_node, head.nodes - first_node
    head.root = head.nodes - 1
    tree.nodes[head.root].entry = NONE


@kernel
def _fill_leaves(
    tree: Tree, points: np.ndarray, rows: np.ndarray, starts: np.ndarray, first: int, last: int
) -> None:
    for leaf in range(first, last):
        for lane in range(starts[leaf + 1] - starts[leaf]):
            row, later = rows[starts[leaf] + lane], rows[min(starts[leaf] + lane + 24, len(rows) - 1)]
            prefetch(points, later * points.shape[1])
            prefetch(tree.slots, later)
            place(tree, leaf * LEAF + lane, row, points[row])
        tighten(tree, tree.leaves[leaf].entry)


@inner_kernel
def _fill_nodes(tree: Tree) -> None:
    for node in range(tree.head[0].root):
        tighten(tree, tree.nodes[node].entry)


def mark_rows(tree: Tree, marks: np.ndarray, threads: int = 1) -> None:
    """Mark exactly the rows for which ``marks`` is true."""
    run(_mark_rows, int(tree.head[0]["leaves"]), tree, marks, threads=threads, chunk=1024)


@kernel
def _mark_rows(tree: Tree, marks: np.ndarray, first: int, last: int) -> None:
    for leaf in range(first, last):
        marked = 0
        for lane in lanes(tree.leaves[leaf].used):
            marked |= int(marks[tree.rows[leaf * LEAF + lane]]) << lane
        tree.leaves[leaf].marked = marked


def repack(tree: Tree, points: np.ndarray, rows: np.ndarray, threads: int) -> Tree:
    """A fresh tree of a tree's rows and some more. The old rows keep their marks and flags."""
    records = tree.leaves[: tree.head[0]["leaves"]]
    leaf, lane = np.nonzero(records["used"][:, None] >> np.arange(LEAF) & 1)
    rows = np.concatenate([tree.rows[leaf * LEAF + lane], rows])
    fresh = pack(np.concatenate([tree.points[leaf, :, lane], points]), threads, len(tree.slots))
    slots = fresh.slots[: len(rows)].copy()
    fresh.rows[slots], fresh.slots[rows] = rows, slots
    _copy_bits(tree, leaf * LEAF + lane, fresh, slots)
    return fresh


@kernel
def _copy_bits(tree: Tree, slots: np.ndarray, fresh: Tree, fresh_slots: np.ndarray) -> None:
    for at in range(len(slots)):
        carry_bits(tree, slots[at], fresh, fresh_slots[at])
