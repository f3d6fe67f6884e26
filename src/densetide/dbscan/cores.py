"""Pass 1: which rows have enough weight within eps.

A *probe* is one line of an integer array: a leaf, and the mask of its rows that are asked about.
"""

from typing import NamedTuple

import numpy as np

from densetide.index.distance import LEAF, Ball, is_tight, rows_near
from densetide.index.search import WALK, box_around, next_leaf, start_beside
from densetide.index.tree import Tree, box_of
from densetide.runtime.jit import helper, kernel
from densetide.runtime.primitives import column, count_lanes, lanes, scratch

UNWEIGHTED = np.empty(0, np.int64)


class Density(NamedTuple):
    """A row is core when the weights of the rows in its ball add up to the threshold."""

    ball: Ball
    weights: np.ndarray  # whole numbers, by row; empty when each row weighs 1
    threshold: int


def whole_weights(weights: np.ndarray, threshold: float) -> tuple[np.ndarray, int]:
    """Restate weights and a threshold as integers, whose sums do not depend on their order.

    The unit is a power of two near threshold / 2**50. Weights round up, so ten of 0.1 do reach 1.
    """
    shift = 51 - np.frexp(threshold)[1]
    whole = np.ceil(np.ldexp(np.minimum(weights, threshold), shift)).astype(np.int64)
    return whole, int(np.ldexp(threshold, shift))


@helper
def weigh(tree: Tree, density: Density, leaf: int, rows: int) -> int:
    if len(density.weights) == 0:
        return count_lanes(rows)
    total = 0
    for lane in lanes(rows):
        total += density.weights[tree.rows[leaf * LEAF + lane]]
    return total


@kernel
def find_cores(
    tree: Tree, density: Density, probes: np.ndarray, verdicts: np.ndarray, start: int, stop: int
) -> None:
    """For each probe write two masks: its core rows, and its other rows that have a neighbour at all."""
    walk, totals, ball = scratch(WALK, np.int32), scratch(LEAF, np.int64), density.ball
    for at in range(start, stop):
        leaf, asked = probes[at, 0], probes[at, 1]
        block, used, box = tree.points[leaf], tree.leaves[leaf].used, box_of(tree, tree.leaves[leaf].entry)
        short = accompanied = 0
        if not (is_tight(box[0], box[1], ball) and weigh(tree, density, leaf, used) >= density.threshold):
            for lane in lanes(asked):
                hits = rows_near(block, used, column(block, lane), ball)
                totals[lane] = weigh(tree, density, leaf, hits)
                short |= int(totals[lane] < density.threshold) << lane
                accompanied |= hits & ~(1 << lane)
        if short:
            start_beside(tree, walk, leaf, box_around(block, short, box), ball, False)
        while short:
            other, near = next_leaf(tree, walk, block, short, box, ball)
            if not near:
                break
            for lane in lanes(near):
                hits = rows_near(tree.points[other], tree.leaves[other].used, column(block, lane), ball)
                totals[lane] += weigh(tree, density, other, hits)
                short &= ~(int(totals[lane] >= density.threshold) << lane)
                accompanied |= int(hits != 0) << lane
        verdicts[at, 0], verdicts[at, 1] = asked & ~short, short & accompanied
