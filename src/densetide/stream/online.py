"""The online phase: Algorithms 1 and 2."""

from typing import NamedTuple

import numpy as np

from densetide.dbscan.clustering import NOISE
from densetide.index.distance import LEAF
from densetide.index.editing import has_room, insert_row
from densetide.index.tree import NONE
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.primitives import scratch
from densetide.runtime.vectors import SQUARES
from densetide.stream.leaders import (
    CHILDREN,
    PANES,
    WIDEST_UNINDEXED,
    Leaders,
    Rules,
    absorb,
    from_summary,
    is_indexed,
    to_summary,
)
from densetide.stream.nearest import Lookahead, are_few, forget, nearest_micro, note_centre
from densetide.stream.pruning import doom_lightest, layer_of, pane_of, prune_leaders, prune_now, recentre
from densetide.stream.spacing import distance

_PRIOR_ROWS = 4.0  # under Mahalanobis, a mini's own variances count once it outweighs this many rows
_BLOCK = WIDEST_UNINDEXED * LEAF
NONE_GIVEN = np.empty(0)
_NOTHING, _FEWER_LEADERS, _FRESH_ARRAYS = range(3)


class Arrivals(NamedTuple):
    """Checked rows. Without weights each weighs 1; without times the clock counts rows."""

    values: np.ndarray
    weights: np.ndarray = NONE_GIVEN
    times: np.ndarray = NONE_GIVEN

    def between(self, start: int, stop: int | None) -> "Arrivals":
        return Arrivals(self.values[start:stop], self.weights[start:stop], self.times[start:stop])


def learn(leaders: Leaders, rules: Rules, rows: Arrivals) -> tuple[Leaders, bool]:
    """Take in projected rows. Returns the leaders, perhaps in new arrays, and whether they hit their limit."""
    done, overflowed = 0, False
    while done < len(rows.values):
        done, need = learn_rows(leaders, rules, rows, done)
        if need == _FEWER_LEADERS:
            doom_lightest(leaders)
            prune_now(leaders, rules)
            overflowed = True
        elif need == _FRESH_ARRAYS:
            leaders = from_summary(to_summary(leaders))
    return leaders, overflowed


@inner_kernel
def learn_rows(leaders: Leaders, rules: Rules, rows: Arrivals, start: int) -> tuple[int, int]:
    """Learn for under a second, so that Ctrl-C is heard. Returns the next row, and what must be done first."""
    head, (count, columns) = leaders.head[0], rows.values.shape
    stop = min(count, start + 64 + 10**9 // (columns * (2000 + head.micros)))
    # The two calls differ in what the compiler knows: in the first, it unrolls every loop over the columns.
    if _is_flat(leaders, rules, rows):
        done = _learn_between(leaders, rules, rows, start, stop)
    else:
        done = _learn_between(leaders, rules, rows, start, stop)
    if done < stop and head.minis >= rules.max_leaders:
        return done, _FEWER_LEADERS
    drifted = head.moves > 16 * head.micros + 20_000
    return done, _FRESH_ARRAYS if done < stop or drifted else _NOTHING


@helper
def _is_flat(leaders: Leaders, rules: Rules, rows: Arrivals) -> bool:
    """Whether the leaders are few, lie in the Euclidean plane, and fade."""
    return (
        not is_indexed(leaders)
        and rows.values.shape[1] == 2
        and leaders.centres.shape[1] == 2
        and leaders.means.shape[2] == 2
        and leaders.means.shape[1] == 1
        and leaders.weights.shape[1] == 1
        and leaders.variances.shape[1] == 1
        and leaders.variances.shape[2] == 1
        and rules.mini.norm == SQUARES
        and rules.micro.norm == SQUARES
    )


@helper
def _learn_between(leaders: Leaders, rules: Rules, rows: Arrivals, start: int, stop: int) -> int:
    """Algorithm 1. It stops before a row for which there may be no room, and returns where."""
    head, windowed = leaders.head[0], leaders.weights.shape[1] > 1
    ahead = Lookahead(
        scratch(_BLOCK, np.float64),
        scratch(LEAF, np.int64),
        scratch(LEAF, np.float64),
        scratch(LEAF, np.float64),
        scratch(1, np.int64),
    )
    forget(ahead)
    for at in range(start, stop):
        if head.micros == len(leaders.micros) or head.minis >= min(rules.max_leaders, len(leaders.minis)):
            return at
        if not (has_room(leaders.tree) if is_indexed(leaders) else are_few(leaders)):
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
            forget(ahead)
        head.weighed, head.weight = head.weighed + (weight > 0), head.weight + weight
        if not windowed:
            weight *= np.exp2((time - head.origin) / rules.half_life)
        elif pane_of(head.now, rules) - pane_of(time, rules) >= PANES:
            weight = 0.0
        if weight:
            mini = adjust_leaders(leaders, rules, ahead, rows.values, at, weight)
            if windowed:
                absorb(leaders, mini, layer_of(pane_of(time, rules)), rows.values[at], weight)
        head.rows += 1
    return stop


@helper
def adjust_leaders(
    leaders: Leaders, rules: Rules, ahead: Lookahead, points: np.ndarray, at: int, weight: float
) -> int:
    """Algorithm 2: give a row to a mini of the nearest micro leader, founding either as needed."""
    point, micro = points[at], nearest_micro(leaders, rules.micro, ahead, points, at)
    if micro == NONE:
        micro = _found_micro(leaders, point)
    mini = _nearest_mini(leaders, rules, micro, point)
    if mini == NONE:
        mini = _found_mini(leaders, micro)
    absorb(leaders, mini, 0, point, weight)
    record = leaders.micros[micro]
    record.rows += 1
    if not record.rows & (record.rows - 1):  # between prunings, when its rows double
        recentre(leaders, micro)
        note_centre(leaders, rules.micro.norm, ahead, micro)
    return mini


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
    micro = leaders.roll[head.micros]
    head.micros, leaders.micros[micro].serial, leaders.micros[micro].rows = head.micros + 1, head.rows, 0
    if is_indexed(leaders):
        insert_row(leaders.tree, micro, point)
    return micro


@helper
def _found_mini(leaders: Leaders, micro: int) -> int:
    head, parent = leaders.head[0], leaders.micros[micro]
    mini = leaders.spare[head.minis]
    record = leaders.minis[mini]
    head.minis += 1
    record.serial = head.rows
    record.cluster = NOISE
    leaders.children[micro, parent.children], parent.children = mini, parent.children + 1
    for layer in range(leaders.weights.shape[1]):
        leaders.weights[mini, layer] = 0.0
    return mini
