"""Pass 3: the nearest core row within eps, for border rows and for rows to predict."""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import LEAF, Ball, farthest, is_tight, rows_nearest
from densetide.index.packing import pack
from densetide.index.piles import UNKNOWN, is_pile, new_memo, next_leaf_below, recall, remember, start_below
from densetide.index.search import (
    WALK,
    Box,
    box_around,
    open_nearest_first,
    pop,
    rows_in_range,
)
from densetide.index.sieve import NO_SIEVE, WIDE, Sieve, make_sieve, match_rows
from densetide.index.tree import NONE, Tree, box_of, first_chunk, holds_leaf
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.primitives import column, lanes, scratch
from densetide.runtime.threads import run
from densetide.runtime.vectors import MAXIMUM, SQUARES

_FEW_LEAVES = 32


def probe_all(tree: Tree) -> np.ndarray:
    """Probes for every row of a freshly packed tree."""
    probes = np.empty((int(tree.head[0]["leaves"]), 2), np.int64)
    probes[:, 0], probes[:, 1] = np.arange(len(probes)), tree.leaves["used"][: len(probes)]
    return probes


class Reach(NamedTuple):
    """How far to look for the nearest core, and the distance under which any core will do.

    Cores that are ``close_enough`` to each other must be in one cluster, as one may stand in for another.
    """

    ball: Ball
    close_enough: float


def same_cluster_reach(ball: Ball) -> Reach:
    """A core within half of eps ends the search: any nearer core is its neighbour, so in its cluster."""
    return Reach(ball, ball.limit * (0.24 if ball.norm == SQUARES else 0.49))


class Side(NamedTuple):
    """A tree, and its sieve if it has one."""

    tree: Tree
    sieve: Sieve = NO_SIEVE


class Questions(NamedTuple):
    probes: np.ndarray
    hints: np.ndarray = np.empty(0, np.int64)  # from ``find_cores``, if it was given the same probes


class Answers(NamedTuple):
    slots: np.ndarray  # at ``probe * LEAF + lane``: the slot of that row's nearest marked row, or NONE
    visits: np.ndarray  # by probe: how many leaves and nodes its search looked at


def nearest_cores(tree: Tree, reach: Reach, points: np.ndarray, threads: int) -> np.ndarray:
    """For each point, its nearest marked row within reach, or NONE."""
    if len(points) <= LEAF or len(tree.leaves) <= _FEW_LEAVES:  # too few to be worth a tree of the points
        points, rows = np.ascontiguousarray(points), np.empty(len(points), np.int32)
        run(_search_singly, len(points), tree, reach, points, rows, threads=threads, chunk=first_chunk(tree))
        return rows
    asking, asked = Side(pack(points, threads)), Side(tree)
    if len(points) > 4 * LEAF and points.shape[1] > 4 * WIDE:  # each hit is measured again in float64
        asked = Side(tree, make_sieve(tree, reach.ball, threads))
        asking = Side(asking.tree, make_sieve(asking.tree, reach.ball, threads, like=tree))
    found = find_nearest_cores(asking, Questions(probe_all(asking.tree)), asked, reach, threads)
    slots = found.slots[asking.tree.slots]
    return np.where(slots == NONE, NONE, tree.rows[slots])


def find_nearest_cores(
    asking: Side, questions: Questions, asked: Side, reach: Reach, threads: int
) -> Answers:
    count = len(questions.probes)
    answers = Answers(np.empty(count * LEAF, np.int32), np.empty(count, np.int64))
    run(
        search_borders,
        count,
        asking,
        questions,
        asked,
        reach,
        new_memo(asked.tree, count),
        answers,
        threads=threads,
        chunk=first_chunk(asked.tree),
    )
    return answers


@helper
def comes_first(point: np.ndarray, other: np.ndarray) -> bool:
    """Ties are settled by coordinates, so that they do not depend on the order of the rows."""
    for axis in range(len(point)):
        if point[axis] != other[axis]:
            return point[axis] < other[axis]
    return False


@inner_kernel
def search_borders(
    asking: Side,
    questions: Questions,
    asked: Side,
    reach: Reach,
    memo: np.ndarray,
    answers: Answers,
    start: int,
    stop: int,
) -> None:
    """The ball shrinks as nearer cores turn up.

    A row passes over a pile that lies around the core that it holds, as all those cores share a cluster. If a
    core elsewhere then turns out nearer, that pile may hold one nearer still, so the row searches again.
    """
    walk, best, hits = scratch(WALK, np.int32), scratch(LEAF, np.float64), scratch(LEAF, np.int64)
    tree, hints, norm, found = asked.tree, questions.hints, reach.ball.norm, answers.slots
    for at in range(start, stop):
        leaf, rows, ball = questions.probes[at, 0], questions.probes[at, 1], reach.ball
        for lane in lanes(rows):
            found[at * LEAF + lane], best[lane] = NONE, ball.limit
            rows &= ~(int(len(hints) > 0 and hints[at * LEAF + lane] == 0) << lane)
        visits = 0
        while rows:
            block, box = asking.tree.points[leaf], box_of(asking.tree, asking.tree.leaves[leaf].entry)
            walk[0] = passed = again = 0
            open_nearest_first(tree, walk, NONE, box_around(block, rows, box), ball)
            while rows and walk[0]:
                entry = pop(walk)
                visits += 1
                other, is_leaf, near = tree.children[entry], holds_leaf(tree, entry), rows
                if is_leaf:
                    for lane in lanes(rows if len(hints) else 0):
                        near &= ~((~hints[at * LEAF + lane] >> other % 64 & 1) << lane)
                    near = tree.leaves[other].marked and near
                near = near and rows_in_range(tree, entry, block, near, ball)
                if near and is_pile(tree, entry, reach.ball):
                    near = near if _holds_cores(tree, entry, memo) else 0
                    for lane in lanes(near):
                        if _lies_around(tree, found[at * LEAF + lane], box_of(tree, entry), reach):
                            passed |= 1 << lane
                            near &= ~(1 << lane)
                if near and not is_leaf:
                    open_nearest_first(tree, walk, entry, box_around(block, near, box), ball)
                elif near:
                    if len(asked.sieve.errors):
                        near = match_rows(
                            (asking.tree, asking.sieve, leaf),
                            near,
                            (tree, asked.sieve, other),
                            tree.leaves[other].marked,
                            reach.ball,
                            hits,
                        )
                    for lane in lanes(near):
                        held = found[at * LEAF + lane]
                        core, best[lane] = _improve(
                            tree, other, column(block, lane), held, Ball(norm, best[lane])
                        )
                        found[at * LEAF + lane] = core
                        rows &= ~(int(core != NONE and best[lane] < reach.close_enough) << lane)
                        if passed >> lane & 1 and core != held:
                            again |= int(not _lies_around(tree, held, _box_at(tree, core), reach)) << lane
                    limit = 0.0
                    for lane in lanes(rows):
                        limit = max(limit, best[lane])
                    ball = Ball(norm, limit)
            rows &= again
        answers.visits[at] = visits


@helper
def _box_at(tree: Tree, slot: int) -> Box:
    point = column(tree.points[slot // LEAF], slot % LEAF)
    return point, point


@helper
def _lies_around(tree: Tree, slot: int, box: Box, reach: Reach) -> bool:
    """Whether a slot holds a core, and every core in a box is close enough to be in its cluster."""
    if slot == NONE:
        return False
    core, close = _box_at(tree, slot), Ball(reach.ball.norm, reach.close_enough)
    return farthest(box[0], box[1], core[0], core[1], close) < close.limit


@helper
def _holds_cores(tree: Tree, entry: int, memo: np.ndarray) -> bool:
    node, walk = tree.children[entry], scratch(WALK, np.int32)
    marked = recall(memo, node)
    if marked == UNKNOWN:
        marked = 0
        start_below(walk, entry)
        while walk[0] and not marked:
            marked = tree.leaves[next_leaf_below(tree, walk)].marked
        remember(memo, node, marked)
    return marked != 0


@inner_kernel
def _search_singly(
    tree: Tree, reach: Reach, points: np.ndarray, found: np.ndarray, start: int, stop: int
) -> None:
    for at in range(start, stop):
        found[at] = _search_from(tree, reach, points[at])


@inner_kernel
def nearest_core(tree: Tree, reach: Reach, points: np.ndarray) -> int:
    """``nearest_cores`` for a block of one point, without the cost of an array for the answer."""
    return _search_from(tree, reach, points[0])


@helper
def _search_from(tree: Tree, reach: Reach, point: np.ndarray) -> int:
    walk, held, ball = scratch(WALK, np.int32), NONE, reach.ball
    walk[0] = 0
    open_nearest_first(tree, walk, NONE, (point, point), ball)
    while walk[0] and (held == NONE or ball.limit >= reach.close_enough):
        entry = pop(walk)
        if holds_leaf(tree, entry):
            held, best = _improve(tree, tree.children[entry], point, held, ball)
            ball = Ball(ball.norm, best)
        else:
            open_nearest_first(tree, walk, entry, (point, point), ball)
    return NONE if held == NONE else tree.rows[held]


@helper
def _improve(tree: Tree, leaf: int, point: np.ndarray, held: int, ball: Ball) -> tuple[int, float]:
    """The nearer of the slot ``held``, which is at the edge of the ball, and a leaf's marked rows."""
    best = ball.limit
    nearest = rows_nearest(tree.points[leaf], tree.leaves[leaf].marked, point, ball)
    if nearest & (nearest - 1):
        low, high = box_of(tree, tree.leaves[leaf].entry)
        if is_tight(low, high, Ball(MAXIMUM, 0.0)):  # the rows are all equal, so one will do
            nearest &= -nearest
    for lane in lanes(nearest):
        core = column(tree.points[leaf], lane)
        distance = farthest(point, point, core, core, ball)
        tied = held != NONE and distance == best
        if comes_first(core, column(tree.points[held // LEAF], held % LEAF)) if tied else distance <= best:
            held, best = leaf * LEAF + lane, distance
    return held, best
