"""Part clusters that touch, at the valleys of density between their peaks.

Picture the density as a landscape under water that sinks. Each dense centre that surfaces starts a hill, or joins
one beside it. Where two hills meet, the lower is kept only if it stands high enough above that saddle.
This is the persistence rule of ToMATo (Chazal, Guibas, Oudot and Skraba, JACM 2013).
"""

from typing import NamedTuple

import numpy as np

from densetide.dbscan.borders import Reach, nearest_cores
from densetide.dbscan.clustering import NOISE, Clustering
from densetide.dbscan.linking import find_root
from densetide.index.distance import LEAF, Ball, rows_near
from densetide.index.search import WALK, next_leaf_near, start_at_root
from densetide.index.tree import NONE, Tree, first_chunk
from densetide.runtime.jit import helper, inner_kernel
from densetide.runtime.primitives import lanes, scratch
from densetide.runtime.threads import run
from densetide.runtime.vectors import SQUARES
from densetide.stream.spacing import distance


class Landscape(NamedTuple):
    tree: Tree  # the dense centres are marked
    points: np.ndarray
    weights: np.ndarray
    link: Ball


class _Survey(NamedTuple):
    heights: np.ndarray
    hills: np.ndarray  # a union-find whose roots are peaks; NONE while under water
    beside: np.ndarray  # room to list one centre's neighbours


def part_at_valleys(
    land: Landscape, found: Clustering, ball: Ball, valley: float, threads: int
) -> Clustering:
    """DBSCAN's clusters, cut where the density dips by the share ``valley`` between two peaks."""
    count, chunk = len(land.points), first_chunk(land.tree)
    survey = _Survey(np.empty(count), np.full(count, NONE), np.empty(count, np.int64))
    dense = np.flatnonzero(found.is_core)
    run(_measure_heights, len(dense), land, survey, dense, chunk=chunk)
    dense = dense[np.argsort(-survey.heights[dense], kind="stable")]
    run(_gather_hills, len(dense), land, survey, dense, 1 - valley, chunk=chunk)
    hills = survey.hills[dense]
    while not np.array_equal(hills, above := survey.hills[hills]):
        hills = survey.hills[dense] = above
    labels, borders = (
        np.full(count, NOISE, np.int32),
        np.flatnonzero(~found.is_core & (found.labels != NOISE)),
    )
    peaks, labels[dense] = np.unique(hills, return_inverse=True)
    labels[borders] = labels[nearest_cores(land.tree, Reach(ball, 0.0), land.points[borders], threads)]
    return found._replace(labels=labels, n_clusters=len(peaks))


@helper
def _list_neighbours(land: Landscape, point: np.ndarray, room: np.ndarray) -> int:
    tree, walk, count = land.tree, scratch(WALK, np.int32), 0
    start_at_root(tree, walk, (point, point), land.link)
    while True:
        leaf = next_leaf_near(tree, walk, point, land.link)
        if leaf == NONE:
            return count
        for lane in lanes(rows_near(tree.points[leaf], tree.leaves[leaf].used, point, land.link)):
            room[count], count = tree.rows[leaf * LEAF + lane], count + 1


@inner_kernel
def _measure_heights(land: Landscape, survey: _Survey, dense: np.ndarray, start: int, stop: int) -> None:
    """Near weight counts for more (Epanechnikov's kernel): a plain count would jump with each centre."""
    for centre in dense[start:stop]:
        point, height = land.points[centre], 0.0
        for other in survey.beside[: _list_neighbours(land, point, survey.beside)]:
            share = distance(point, land.points[other], land.link.norm) / land.link.limit
            height += land.weights[other] * (1 - (share if land.link.norm == SQUARES else share * share))
        survey.heights[centre] = height


@inner_kernel
def _gather_hills(
    land: Landscape, survey: _Survey, dense: np.ndarray, kept: float, start: int, stop: int
) -> None:
    """Highest first. A centre joins the nearest hill that stands clear of it or, with none, the highest."""
    heights, hills = survey.heights, survey.hills
    for centre in dense[start:stop]:
        point, level = land.points[centre], heights[centre]
        beside = survey.beside[: _list_neighbours(land, point, survey.beside)]
        hill, best = centre, (np.inf, np.inf)
        for other in beside:
            if hills[other] != NONE:
                peak = find_root(hills, other)
                clear = level < kept * heights[peak]
                rank = distance(point, land.points[other], land.link.norm) if clear else np.inf
                if (rank, -heights[peak]) < best:
                    hill, best = peak, (rank, -heights[peak])
        for other in beside:
            if hills[other] != NONE and level >= kept * heights[find_root(hills, other)]:
                hills[find_root(hills, other)] = hill
        hills[centre] = hill
