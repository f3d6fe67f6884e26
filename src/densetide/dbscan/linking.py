"""Pass 2: join neighbouring core rows into clusters, with a union-find that threads share.

The cores of a leaf are first joined into *groups*. Two leaves then need one close pair for each pair
of groups not yet joined, and a subtree that is known to be joined already is skipped whole.
"""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import FANOUT, LEAF, Ball, is_tight, rows_near
from densetide.index.search import WALK, box_around, open_node, pop, rows_in_range, start_beside
from densetide.index.sieve import Sieve, match_rows
from densetide.index.tree import NONE, Tree, box_of, holds_leaf
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.primitives import column, first_lane, lanes, scratch, swap_if

_NO_CORES = -2


class Forest(NamedTuple):
    """Other threads may read these late. That only costs them a test, as sets never come apart."""

    parents: np.ndarray  # by slot; a root is the lowest slot of its set
    leaders: np.ndarray  # by leaf: one lane for each group
    members: np.ndarray  # by a leader's slot: the lanes of its group
    witnesses: np.ndarray  # by node: a slot joined to every core below it, NONE or _NO_CORES


def empty_forest(tree: Tree) -> Forest:
    leaves = int(tree.head[0]["leaves"])
    return Forest(
        np.empty(leaves * LEAF, np.int32),
        np.empty(leaves, np.int64),
        np.empty(leaves * LEAF, np.uint32),
        np.full(int(tree.head[0]["nodes"]), NONE, np.int32),
    )


@helper
def find_root(parents: np.ndarray, slot: int) -> int:
    while parents[slot] != slot:
        parent = parents[slot]
        above = parents[parent]
        if above != parent:
            parents[slot] = above
        slot = above
    return slot


@helper
def _unite(parents: np.ndarray, first: int, second: int) -> int:
    while True:
        first, second = find_root(parents, first), find_root(parents, second)
        lower, higher = min(first, second), max(first, second)
        if lower == higher or swap_if(parents, higher, higher, lower):
            return lower


@inner_kernel
def group_cores(tree: Tree, ball: Ball, forest: Forest, start: int, stop: int) -> None:
    """Join the marked rows within each leaf."""
    for leaf in range(start, stop):
        block, left = tree.points[leaf], tree.leaves[leaf].marked
        low, high = box_of(tree, tree.leaves[leaf].entry)
        tight, leaders = is_tight(low, high, ball), 0
        while left:
            leader = first_lane(left)
            group = frontier = left if tight else 1 << leader
            left &= ~group
            while frontier and left:
                reached = rows_near(block, left, column(block, first_lane(frontier)), ball)
                frontier, group, left = frontier & (frontier - 1) | reached, group | reached, left & ~reached
            for lane in lanes(group):
                forest.parents[leaf * LEAF + lane] = leaf * LEAF + leader
            forest.members[leaf * LEAF + leader], leaders = group, leaders | 1 << leader
        forest.leaders[leaf] = leaders


@inner_kernel
def link_cores(tree: Tree, sieve: Sieve, ball: Ball, forest: Forest, start: int, stop: int) -> None:
    """Join the groups of each leaf to those of the leaves before it."""
    walk = scratch(WALK, np.int32)
    for leaf in range(start, stop):
        block, cores = tree.points[leaf], tree.leaves[leaf].marked
        if not cores:
            continue
        box = box_around(block, cores, box_of(tree, tree.leaves[leaf].entry))
        start_beside(tree, walk, leaf, box, ball, True)
        while walk[0]:
            entry = pop(walk)
            child, is_leaf = tree.children[entry], holds_leaf(tree, entry)
            witness = _witness(forest, child, is_leaf) if is_leaf else _find_witness(tree, forest, child)
            if witness == _NO_CORES:
                continue
            apart = cores if witness == NONE else cores & ~_joined(forest, leaf, witness)
            near = apart and rows_in_range(tree, entry, block, apart, ball)
            if near and is_leaf:
                _link_leaves((tree, sieve, leaf), near, child, ball, forest)
            elif near:
                open_node(tree, walk, child, -1, box_around(block, near, box), ball)


@helper
def _joined(forest: Forest, leaf: int, slot: int) -> int:
    """The cores of a leaf that are known to be in one set with a slot.

    It may miss any, even the slot's own group, as another thread can give the set a new root meanwhile.
    """
    root, joined = find_root(forest.parents, slot), 0
    for leader in lanes(forest.leaders[leaf]):
        if find_root(forest.parents, leaf * LEAF + leader) == root:
            joined |= forest.members[leaf * LEAF + leader]
    return joined


@helper
def _link_leaves(asking: tuple[Tree, Sieve, int], near: int, other: int, ball: Ball, forest: Forest) -> None:
    """Test each group's rows (in pairs, for the sieve) until no core of the other leaf is apart from it."""
    (tree, sieve, leaf), hits = asking, scratch(LEAF, np.int64)
    for leader in lanes(forest.leaders[leaf]):
        slot = leaf * LEAF + leader
        rows, apart = near & forest.members[slot], tree.leaves[other].marked
        near &= ~rows
        if rows & (rows - 1):  # for one row, the test itself is cheaper than finding what to skip
            apart &= ~_joined(forest, other, slot)
        while rows and apart:
            rest = rows & (rows - 1)
            rest &= rest - 1 if len(sieve.errors) else rest
            matched, rows = match_rows(asking, rows & ~rest, (tree, sieve, other), apart, ball, hits), rest
            for lane in lanes(matched):
                for hit in lanes(hits[lane]):
                    _unite(forest.parents, slot, other * LEAF + hit)
            if matched:
                apart &= ~_joined(forest, other, slot)
                _coalesce(forest, leaf, leader)


@helper
def _coalesce(forest: Forest, leaf: int, leader: int) -> None:
    """Fold into one group the groups of a leaf that have become one set."""
    if forest.leaders[leaf] >> leader & 1:
        slot = leaf * LEAF + leader
        group = forest.members[slot] | _joined(forest, leaf, slot)
        forest.members[slot] = group
        forest.leaders[leaf] = forest.leaders[leaf] & ~group | 1 << leader


@helper
def _witness(forest: Forest, child: int, is_leaf: bool) -> int:
    if not is_leaf:
        return forest.witnesses[child]
    leaders = forest.leaders[child]
    if leaders & (leaders - 1):
        return NONE
    return child * LEAF + first_lane(leaders) if leaders else _NO_CORES


@helper
def _find_witness(tree: Tree, forest: Forest, node: int) -> int:
    """A node has a witness once all its children have, and theirs are joined."""
    if forest.witnesses[node] == NONE:
        common = _NO_CORES
        for lane in lanes(tree.nodes[node].used):
            witness = _witness(forest, tree.children[node * FANOUT + lane], tree.nodes[node].level == 0)
            if witness == NONE:
                return NONE
            if witness != _NO_CORES:
                root = find_root(forest.parents, witness)
                if common not in (_NO_CORES, root):
                    return NONE
                common = root
        forest.witnesses[node] = common
    return forest.witnesses[node]
