"""The online phase: Algorithms 1 and 2."""

from typing import NamedTuple

import numpy as np

from densetide.dbscan.clustering import NOISE
from densetide.index.distance import LEAF, Ball, rows_near
from densetide.index.editing import has_room, insert_row
from densetide.index.search import WALK, next_leaf_near, start_at_root
from densetide.index.tree import NONE
from densetide.runtime.jit import helper, kernel
from densetide.runtime.primitives import count_lanes, lanes, scratch
from densetide.stream.leaders import (
    CHILDREN,
    PANES,
    Leaders,
    Rules,
    absorb,
    from_summary,
    to_summary,
)
from densetide.stream.pruning import doom_lightest, layer_of, pane_of, prune_leaders, prune_now, recentre
from densetide.stream.spacing import distance

_PRIOR_ROWS = 4.0  # under Mahalanobis, a mini's own variances count once it outweighs this many rows
_NONE_GIVEN = np.empty(0)


class Arrivals(NamedTuple):
    """Checked rows. Without weights each weighs 1; without times the clock counts rows."""

    values: np.ndarray
    weights: np.ndarray = _NONE_GIVEN
    times: np.ndarray = _NONE_GIVEN

    def between(self, start: int, stop: int | None) -> "Arrivals":
        return Arrivals(self.values[start:stop], self.weights[start:stop], self.times[start:stop])


def learn(leaders: Leaders, rules: Rules, rows: Arrivals) -> tuple[Leaders, bool]:
    """Take in projected rows. Returns the leaders, perhaps in new arrays, and whether they hit their limit."""
    done, overflowed = 0, False
    while done < len(rows.values):
        head = leaders.head[0]
        cost = rows.values.shape[1] * (2000 + int(head["micros"]))
        stop = min(len(rows.values), done + 64 + 10**9 // cost)  # under a second, so that Ctrl-C is heard
        done = learn_rows(leaders, rules, rows, done, stop)
        if done < stop and head["minis"] >= rules.max_leaders:
            doom_lightest(leaders)
            prune_now(leaders, rules)
            overflowed = True
        elif done < stop or head["moves"] > 16 * head["micros"] + 20_000:  # out of room, or drifted far
            leaders = from_summary(to_summary(leaders))
    return leaders, overflowed


@kernel
def learn_rows(leaders: Leaders, rules: Rules, rows: Arrivals, start: int, stop: int) -> int:
    """Algorithm 1. It stops before a row for which there may be no room, and returns where."""
    head, windowed = leaders.head[0], leaders.weights.shape[1] > 1
    for at in range(start, stop):
        if (
            NONE in (head.free_micro, head.free_mini)
            or head.minis >= rules.max_leaders
            or not has_room(leaders.tree)
        ):
            return at
        time = rows.times[at] if len(rows.times) else float(head.rows)
        weight = rows.weights[at] if len(rows.weights) else 1.0
        if not head.rows:
            head.now = head.origin = time
        head.now = max(head.now, time)
        if (
            pane_of(head.now, rules) > pane_of(head.origin, rules)
            if windowed
            else head.now - head.origin >= rules.gap
        ):
            prune_leaders(leaders, rules)
        head.weighed, head.weight = head.weighed + (weight > 0), head.weight + weight
        if not windowed:
            weight *= np.exp2((time - head.origin) / rules.half_life)
        elif pane_of(head.now, rules) - pane_of(time, rules) >= PANES:
            weight = 0.0
        if weight:
            mini = adjust_leaders(leaders, rules, rows.values[at], weight)
            if windowed:
                absorb(leaders, mini, layer_of(pane_of(time, rules)), rows.values[at], weight)
        head.rows += 1
    return stop


@helper
def adjust_leaders(leaders: Leaders, rules: Rules, point: np.ndarray, weight: float) -> int:
    """Algorithm 2: give a row to a mini of the nearest micro leader, founding either as needed."""
    micro = _nearest_micro(leaders, rules, point)
    if micro == NONE:
        micro = _found_micro(leaders, point)
    mini = _nearest_mini(leaders, rules, micro, point)
    if mini == NONE:
        mini = _found_mini(leaders, micro)
    absorb(leaders, mini, 0, point, weight)
    record = leaders.micros[micro]
    record.rows += 1
    if record.rows > 1 and not record.rows & (record.rows - 1):  # between prunings, when its rows double
        recentre(leaders, micro)
    return mini


@helper
def _nearest_micro(leaders: Leaders, rules: Rules, point: np.ndarray) -> int:
    """Of equally near ones, the older: the answer must not depend on the shape of the tree."""
    tree, walk, nearest, best = leaders.tree, scratch(WALK, np.int32), NONE, np.inf
    ball = Ball(rules.micro.norm, rules.micro.limit * (1 + 1e-9))  # the tree adds up in another order
    # So many rows take no longer to measure one by one than a leaf does to scan.
    few = 9 if len(point) < 4 else 3 + min(len(point) // 4, 20)
    start_at_root(tree, walk, (point, point), ball)
    while True:
        leaf = next_leaf_near(tree, walk, point, ball)
        if leaf == NONE:
            return nearest if best <= rules.micro.limit else NONE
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


@helper
def _nearest_mini(leaders: Leaders, rules: Rules, micro: int, point: np.ndarray) -> int:
    """The mini in range that suits a row best. A micro leader that is full gives its nearest anyway."""
    count, nearest, best = leaders.micros[micro].children, NONE, np.inf
    for child in range(count):
        mini = leaders.children[micro, child]
        length = distance(point, leaders.means[mini, 0], rules.mini.norm)
        nearest, best = mini if length < best else nearest, min(length, best)
    if best > rules.mini.limit:
        return nearest if count == CHILDREN else NONE
    if leaders.variances.shape[2] > 1:
        best = np.inf
        for child in range(count):
            mini = leaders.children[micro, child]
            if distance(point, leaders.means[mini, 0], rules.mini.norm) <= rules.mini.limit:
                length = _own_mahalanobis(leaders, rules, mini, point)
                nearest, best = mini if length < best else nearest, min(length, best)
    return nearest


@helper
def _own_mahalanobis(leaders: Leaders, rules: Rules, mini: int, point: np.ndarray) -> float:
    """Squared distance by a mini's own variances, shrunk toward those of rows spread evenly in its ball."""
    head, total = leaders.head[0], 0.0
    rows, prior = leaders.weights[mini, 0] * head.weighed / head.weight, rules.mini.limit / (len(point) + 2)
    for axis in range(len(point)):
        variance = (rows * leaders.variances[mini, 0, axis] + _PRIOR_ROWS * prior) / (rows + _PRIOR_ROWS)
        total += (point[axis] - leaders.means[mini, 0, axis]) ** 2 / variance
    return total


@helper
def _found_micro(leaders: Leaders, point: np.ndarray) -> int:
    head = leaders.head[0]
    micro, record = head.free_micro, leaders.micros[head.free_micro]
    head.free_micro, head.micros, record.serial, record.rows = record.next_free, head.micros + 1, head.rows, 0
    for axis in range(len(point)):
        leaders.centres[micro, axis] = point[axis]
    insert_row(leaders.tree, micro, point)
    return micro


@helper
def _found_mini(leaders: Leaders, micro: int) -> int:
    head, parent = leaders.head[0], leaders.micros[micro]
    mini, record = head.free_mini, leaders.minis[head.free_mini]
    head.free_mini = record.next_free
    head.minis += 1
    record.serial = head.rows
    record.cluster = NOISE
    leaders.children[micro, parent.children], parent.children = mini, parent.children + 1
    for layer in range(leaders.weights.shape[1]):
        leaders.weights[mini, layer] = 0.0
    return mini
