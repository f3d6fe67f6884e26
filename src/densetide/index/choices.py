"""The R*-tree's two heuristics: which subtree takes a row, and how a full leaf or node is split.

Size is measured by margin (the sum of a box's sides) rather than volume, which is zero as soon as one
column is constant and meaningless with many columns.
"""

import numpy as np

from densetide.index.distance import FANOUT, LEAF, Ball, boxes_near
from densetide.index.tree import NONE, Tree
from densetide.runtime.jit import helper
from densetide.runtime.primitives import column, count_lanes, lanes, scratch
from densetide.runtime.vectors import MAXIMUM

_AXES = 3  # a split tries this many of the widest axes


@helper
def choose_subtree(tree: Tree, node: int, wanted: int, low: np.ndarray, high: np.ndarray) -> int:
    """The ``wanted`` lane whose box grows least to hold a box; of equals, the smallest.

    One that would grow into a sibling gives way to one that would not.
    """
    lows, highs = tree.boxes[node, 0], tree.boxes[node, 1]
    growth, margin = scratch(FANOUT, np.float64), scratch(FANOUT, np.float64)
    for lane in range(FANOUT):
        growth[lane] = margin[lane] = 0.0
    for axis in range(len(low)):
        least, most = low[axis], high[axis]
        for lane in range(FANOUT):
            growth[lane] += max(lows[axis, lane] - least, 0.0) + max(most - highs[axis, lane], 0.0)
            margin[lane] += highs[axis, lane] - lows[axis, lane]
    first = NONE
    for _ in range(min(3, count_lanes(wanted))):
        best = NONE
        for lane in lanes(wanted):
            if (
                best == NONE
                or growth[lane] < growth[best]
                or (growth[lane] == growth[best] and margin[lane] < margin[best])
            ):
                best = lane
        if growth[best] == 0 or not _would_overlap(tree, node, best, low, high):
            return best
        first, wanted = best if first == NONE else first, wanted & ~(1 << best)
    return first


@helper
def _would_overlap(tree: Tree, node: int, lane: int, low: np.ndarray, high: np.ndarray) -> bool:
    lows, highs = tree.boxes[node, 0], tree.boxes[node, 1]
    own_low, own_high, used = column(lows, lane), column(highs, lane), tree.nodes[node].used
    for other in lanes(used & ~boxes_near(tree.boxes[node], used, own_low, own_high, Ball(MAXIMUM, 0.0))):
        for axis in range(len(low)):
            if lows[axis, other] > max(own_high[axis], high[axis]) or highs[axis, other] < min(
                own_low[axis], low[axis]
            ):
                break
        else:
            return True
    return False


@helper
def choose_split(lows: np.ndarray, highs: np.ndarray, low: np.ndarray, high: np.ndarray) -> int:
    """Which lanes of a full block should leave it, given the box around them all.

    The axis is the one with the least margin over all its cuts; the cut is the one with the least
    overlap, then margin. Each side keeps at least 40% of the lanes.
    """
    count = lows.shape[1]
    order, margins, overlaps = scratch(LEAF, np.int64), scratch(LEAF, np.float64), scratch(LEAF, np.float64)
    least, leaving, best_total = (2 * count + 4) // 5, 0, np.inf
    axis = NONE
    for _ in range(min(_AXES, len(low))):
        axis = _next_widest(low, high, axis)
        for lane in range(count):
            at, centre = lane, lows[axis, lane] + highs[axis, lane]
            while at and lows[axis, order[at - 1]] + highs[axis, order[at - 1]] > centre:
                order[at], at = order[at - 1], at - 1
            order[at] = lane
        _measure_cuts(lows, highs, order, margins, overlaps)
        total, best = 0.0, count // 2
        for cut in range(least, count - least + 1):
            total += margins[cut]
            if overlaps[cut] < overlaps[best] or (
                overlaps[cut] == overlaps[best] and margins[cut] < margins[best]
            ):
                best = cut
        if total < best_total:
            best_total, leaving = total, 0
            for at in range(best, count):
                leaving |= 1 << order[at]
    return leaving


@helper
def _next_widest(low: np.ndarray, high: np.ndarray, after: int) -> int:
    ceiling = np.inf if after == NONE else high[after] - low[after]
    best, widest = NONE, -1.0
    for axis in range(len(low)):
        width = high[axis] - low[axis]
        if widest < width and (width < ceiling or (width == ceiling and axis > after)):
            best, widest = axis, width
    return best


@helper
def _measure_cuts(
    lows: np.ndarray, highs: np.ndarray, order: np.ndarray, margins: np.ndarray, overlaps: np.ndarray
) -> None:
    """For a cut before each position: the margin of both sides, and the share of volume in both."""
    count = lows.shape[1]
    rest_low, rest_high = scratch(LEAF, np.float64), scratch(LEAF, np.float64)
    for cut in range(count):
        margins[cut], overlaps[cut] = 0.0, 1.0
    for axis in range(len(lows)):
        least, most = np.inf, -np.inf
        for at in range(count - 1, -1, -1):
            rest_low[at] = least = min(least, lows[axis, order[at]])
            rest_high[at] = most = max(most, highs[axis, order[at]])
        width, least, most = most - least, np.inf, -np.inf
        for cut in range(1, count if width else 0):
            least, most = min(least, lows[axis, order[cut - 1]]), max(most, highs[axis, order[cut - 1]])
            margins[cut] += most - least + rest_high[cut] - rest_low[cut]
            overlaps[cut] *= max(min(most, rest_high[cut]) - max(least, rest_low[cut]), 0.0) / width
