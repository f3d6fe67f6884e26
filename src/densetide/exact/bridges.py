"""Which of some core rows lead from one cluster to another.

The clusters are *sides*, and a side's *shore* is those of the rows that are neighbours of its own cores. All sides
spread from their shores at once, a neighbour at a time. A bridge is a place where two of them meet, with the ways
that they came by. So rows that only thicken a side, or lead nowhere, are in no bridge; the bridges alone join
the sides, and without them no two sides are joined.
"""

from collections.abc import Sequence

import numpy as np

from densetide.exact.neighbours import have_neighbours, take_marked_neighbours
from densetide.index.distance import Ball
from densetide.index.packing import mark_rows, pack
from densetide.index.tree import NONE, Tree


def find_bridges(points: np.ndarray, shores: Sequence[np.ndarray], ball: Ball, threads: int) -> np.ndarray:
    """Which points are in a bridge. Each shore lists its points once."""
    if len(shores) < 2 or not len(points):
        return np.zeros(len(points), bool)
    tree = pack(points, threads)
    sides, layers = _spread(tree, points, shores, ball)
    is_bridge = np.bincount(np.concatenate(shores), minlength=len(points)) > 1
    for side, shore in enumerate(shores):
        own, is_foreign = np.flatnonzero((sides == side) & ~is_bridge), sides != side
        is_foreign[shore] = False
        is_bridge[own] = have_neighbours(points[own], points[is_foreign], ball, threads)
    return _with_ways_back(tree, points, layers, is_bridge, ball)


def _spread(
    tree: Tree, points: np.ndarray, shores: Sequence[np.ndarray], ball: Ball
) -> tuple[np.ndarray, list[np.ndarray]]:
    """The side that first reaches each point, or the lowest of several; and the points that each step reaches."""
    sides, layers = np.full(len(points), NONE), []
    for side in reversed(range(len(shores))):
        sides[shores[side]] = side
    mark_rows(tree, sides == NONE)
    layer = np.flatnonzero(sides != NONE)
    while len(layer):
        layers.append(layer[np.argsort(sides[layer])])
        layer, takers = take_marked_neighbours(tree, points[layers[-1]], ball)
        sides[layer] = sides[layers[-1][takers]]
    return sides, layers


def _with_ways_back(
    tree: Tree, points: np.ndarray, layers: list[np.ndarray], is_meeting: np.ndarray, ball: Ball
) -> np.ndarray:
    """Follow the layers back to the shores. Rows right beside a way count too, as a bridge has some width."""
    steps = np.full(len(points), NONE)
    for step, layer in enumerate(layers):
        steps[layer] = step
    is_way, is_beside = is_meeting.copy(), np.zeros(len(points), bool)
    mark_rows(tree, np.ones(len(points), bool))
    for step in range(len(layers) - 1, 0, -1):
        way = layers[step][is_way[layers[step]]]
        near = take_marked_neighbours(tree, points[way], ball)[0]
        is_way[near[steps[near] < step]] = True
        is_beside[near[steps[near] == step]] = True
    return is_way | is_beside
