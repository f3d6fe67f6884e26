"""A row's nearest micro leader within eps. Of equally near ones, the older.

Many micro leaders are searched through their tree. A few are faster to measure all, against the next LEAF rows
at once, with no branch to mispredict. The two ways round differently, so the summary alone decides between them.
"""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import LEAF, Ball, rows_near
from densetide.index.search import WALK, next_leaf_near, start_at_root
from densetide.index.tree import NONE
from densetide.runtime.jit import helper
from densetide.runtime.primitives import count_lanes, lanes, scratch
from densetide.stream.leaders import Leaders, is_indexed
from densetide.stream.spacing import challenge, distance

_UNSURE = -2


class Lookahead(NamedTuple):
    """The answers for the next LEAF rows, kept true while the leaders change."""

    block: np.ndarray  # those rows, column by column
    nearest: np.ndarray
    best: np.ndarray  # the distance to the nearest; no micro leader is nearer
    second: np.ndarray  # no other micro leader is nearer than this
    first_row: np.ndarray  # one number


@helper
def are_few(leaders: Leaders) -> bool:
    return leaders.head[0].micros < leaders.head[0].many


@helper
def forget(ahead: Lookahead) -> None:
    ahead.first_row[0] = -LEAF


@helper
def nearest_micro(leaders: Leaders, ball: Ball, ahead: Lookahead, points: np.ndarray, at: int) -> int:
    # Many leaders always have a tree. Asking for it lets the compiler drop this search where there is none.
    if is_indexed(leaders) and not are_few(leaders):
        return _search_tree(leaders, ball, points[at])
    if at - ahead.first_row[0] >= LEAF or ahead.nearest[at - ahead.first_row[0]] == _UNSURE:
        ahead.first_row[0], beyond = at, np.nextafter(ball.limit, np.inf)
        for lane in range(LEAF):
            point = points[min(at + lane, len(points) - 1)]
            for axis in range(len(point)):
                ahead.block[axis * LEAF + lane] = point[axis]
        for lane in range(LEAF):
            ahead.nearest[lane], ahead.best[lane], ahead.second[lane] = NONE, beyond, beyond
        challenge(ahead, leaders.centres, leaders.roll, leaders.head[0].micros, ball.norm)
    return ahead.nearest[at - ahead.first_row[0]]


@helper
def note_centre(leaders: Leaders, norm: int, ahead: Lookahead, micro: int) -> None:
    """Mend the answers after a micro leader was founded or moved."""
    if not are_few(leaders):
        return
    for lane in range(LEAF):
        held = ahead.nearest[lane] == micro
        ahead.best[lane] = ahead.second[lane] if held else ahead.best[lane]
        ahead.nearest[lane] = _UNSURE if held else ahead.nearest[lane]
    alone = scratch(1, np.int64)
    alone[0] = micro
    tied = challenge(ahead, leaders.centres, alone, 1, norm)
    for lane in lanes(tied if leaders.micros[micro].rows > 1 else 0):  # a new one loses every tie
        ahead.nearest[lane] = _UNSURE


@helper
def _search_tree(leaders: Leaders, reach: Ball, point: np.ndarray) -> int:
    tree, walk, nearest, best = leaders.tree, scratch(WALK, np.int32), NONE, np.inf
    ball = Ball(reach.norm, reach.limit * (1 + 1e-9))  # the tree adds up in another order
    # So many rows take no longer to measure one by one than a leaf does to scan.
    few = 9 if len(point) < 4 else 3 + min(len(point) // 4, 20)
    start_at_root(tree, walk, (point, point), ball)
    while True:
        leaf = next_leaf_near(tree, walk, point, ball)
        if leaf == NONE:
            return nearest if best <= reach.limit else NONE
        used = tree.leaves[leaf].used
        for lane in lanes(
            rows_near(tree.points[leaf], used, point, ball) if count_lanes(used) > few else used
        ):
            micro = tree.rows[leaf * LEAF + lane]
            length = distance(point, leaders.centres[micro], ball.norm)
            if length == best and leaders.micros[micro].serial < leaders.micros[nearest].serial:
                nearest = micro
            nearest, best = micro if length < best else nearest, min(length, best)
        ball = Ball(ball.norm, min(ball.limit, best * (1 + 1e-9)))
