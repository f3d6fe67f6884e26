"""Pass 1: which rows have enough weight within eps.

A *probe* is one line of an integer array: a leaf, and the mask of its rows that are asked about.
"""

import math
from typing import NamedTuple

import numpy as np

from densetide.index.distance import LEAF, Ball, is_tight
from densetide.index.piles import (
    UNKNOWN,
    new_memo,
    next_leaf_below,
    next_leaf_or_pile,
    recall,
    remember,
    start_below,
)
from densetide.index.search import WALK, box_around, start_beside
from densetide.index.sieve import Sieve, match_rows
from densetide.index.tree import Tree, box_of, first_chunk, holds_leaf
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.primitives import count_lanes, lanes, scratch
from densetide.runtime.threads import run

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
    shift = 51 - math.frexp(threshold)[1]
    whole = np.ceil(np.ldexp(np.minimum(weights, threshold), shift)).astype(np.int64)
    return whole, int(math.ldexp(threshold, shift))


@helper
def weigh(tree: Tree, density: Density, leaf: int, rows: int) -> int:
    if len(density.weights) == 0:
        return count_lanes(rows)
    total = 0
    for lane in lanes(rows):
        total += density.weights[tree.rows[leaf * LEAF + lane]]
    return total


@helper
def _weigh_pile(tree: Tree, density: Density, entry: int, memo: np.ndarray) -> int:
    """The weight below an entry, or some weight that reaches the threshold."""
    node, walk = tree.children[entry], scratch(WALK, np.int32)
    total = recall(memo, node)
    if total == UNKNOWN:
        total = 0
        start_below(walk, entry)
        while walk[0] and total < density.threshold:
            leaf = next_leaf_below(tree, walk)
            total += weigh(tree, density, leaf, tree.leaves[leaf].used)
        remember(memo, node, total)
    return total


class Verdicts(NamedTuple):
    cores: np.ndarray  # by probe: the mask of its core rows
    scans: np.ndarray  # by probe: how many times a row was tested against a leaf or a pile
    # By probe and lane, for the other rows: bit ``leaf % 64`` is set if that leaf may hold a neighbour.
    hints: np.ndarray


def find_cores(tree: Tree, sieve: Sieve, density: Density, probes: np.ndarray, threads: int) -> Verdicts:
    count = len(probes)
    verdicts = Verdicts(
        np.empty(count, np.int64), np.empty(count, np.int64), np.empty(count * LEAF, np.int64)
    )
    run(
        count_neighbours,
        count,
        tree,
        sieve,
        density,
        probes,
        new_memo(tree, count),
        verdicts,
        threads=threads,
        chunk=first_chunk(tree),
    )
    return verdicts


@inner_kernel
def count_neighbours(
    tree: Tree,
    sieve: Sieve,
    density: Density,
    probes: np.ndarray,
    memo: np.ndarray,
    verdicts: Verdicts,
    start: int,
    stop: int,
) -> None:
    """Closest leaves first, and a row is dropped as soon as it is known to be core."""
    walk, ball = scratch(WALK, np.int32), density.ball
    totals, hits, hints = scratch(LEAF, np.int64), scratch(LEAF, np.int64), scratch(LEAF, np.int64)
    for at in range(start, stop):
        leaf, asked, scans = probes[at, 0], probes[at, 1], 0
        home = tree.leaves[leaf].entry
        block, box = tree.points[leaf], box_of(tree, home)
        heavy = weigh(tree, density, leaf, tree.leaves[leaf].used) >= density.threshold
        short = 0 if heavy and is_tight(box[0], box[1], ball) else asked
        entry, near = home, short
        for lane in range(LEAF):
            totals[lane] = hints[lane] = 0
        while near:
            scans += count_lanes(near)
            if holds_leaf(tree, entry):
                other = tree.children[entry]
                used = tree.leaves[other].used
                for lane in lanes(
                    match_rows((tree, sieve, leaf), near, (tree, sieve, other), used, ball, hits)
                ):
                    totals[lane] += weigh(tree, density, other, hits[lane])
                    short &= ~(int(totals[lane] >= density.threshold) << lane)
                    hints[lane] |= int(other != leaf or hits[lane] != 1 << lane) << other % 64
            else:
                weight = _weigh_pile(tree, density, entry, memo)
                for lane in lanes(near):
                    totals[lane] += weight
                    short &= ~(int(totals[lane] >= density.threshold) << lane)
                    hints[lane] = -1
            if not short:
                break
            if entry == home:
                start_beside(tree, walk, leaf, box_around(block, short, box), ball, False)
            entry, near = next_leaf_or_pile(tree, walk, block, short, box, ball)
        verdicts.cores[at], verdicts.scans[at] = asked & ~short, scans
        for lane in lanes(short):
            verdicts.hints[at * LEAF + lane] = hints[lane]
