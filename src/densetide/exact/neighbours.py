"""Searches that answer questions about a model, and change nothing in it.

A *gap* is a distance as a ``Ball`` compares it with its limit: between projected points, and for squares with no
root taken. ``distances`` turns gaps into what users see.
"""

from typing import NamedTuple

import numpy as np

from densetide.core.metrics import Space
from densetide.core.sphere import EARTH_RADIUS
from densetide.core.table import Table
from densetide.dbscan.borders import Reach, nearest_cores
from densetide.dbscan.clustering import NOISE
from densetide.exact.engine import ExactEngine
from densetide.exact.store import Store
from densetide.index.distance import LEAF, Ball, farthest, rows_near
from densetide.index.packing import mark_rows, pack
from densetide.index.search import WALK, next_leaf_near, start_at_root
from densetide.index.tree import NONE, Tree, first_chunk
from densetide.runtime.jit import kernel
from densetide.runtime.primitives import column, count_lanes, lanes, scratch
from densetide.runtime.threads import run
from densetide.runtime.vectors import SQUARES

_UNWEIGHTED = np.empty(0)


class Pairs(NamedTuple):
    """Each point that was asked about, with each of its neighbours. They are in the order of the points."""

    queries: np.ndarray
    rows: np.ndarray
    gaps: np.ndarray


class NearestCores(NamedTuple):
    """For each point. Where there is none, the row is NONE, the label noise and the gap infinite."""

    rows: np.ndarray
    labels: np.ndarray
    gaps: np.ndarray
    points: np.ndarray

    @classmethod
    def none(cls, points: np.ndarray) -> "NearestCores":
        count = len(points)
        return cls(np.full(count, NONE), np.full(count, NOISE), np.full(count, np.inf), np.zeros_like(points))

    def beat(self, others: "NearestCores") -> np.ndarray:
        """Which are nearer than the others. Ties are settled by coordinates, as within one tree."""
        deciding = np.arange(len(self.gaps)), (self.points != others.points).argmax(axis=1)
        comes_first = self.points[deciding] < others.points[deciding]
        return (self.rows != NONE) & np.where(self.gaps == others.gaps, comes_first, self.gaps < others.gaps)

    def take_from(self, others: "NearestCores", chosen: np.ndarray) -> None:
        for ours, theirs in zip(self, others, strict=True):
            ours[chosen] = theirs[chosen]


def distances(space: Space, gaps: np.ndarray) -> np.ndarray:
    """In the metric's own terms: metres for haversine, and one minus the similarity for cosine."""
    if space.metric == "cosine":
        return gaps / 2
    lengths = np.sqrt(gaps) if space.norm == SQUARES else gaps
    if space.metric == "haversine":
        return 2 * EARTH_RADIUS * np.arcsin(np.minimum(lengths / 2, 1))
    return lengths


def neighbour_table(engine: ExactEngine, coordinates: np.ndarray) -> Table:
    """A line for each row that is asked about and each of its neighbours: nearest first, then oldest first."""
    space = engine.settings.space
    if len(coordinates):
        space.check(coordinates, engine.columns)
    with engine.reading() as store:
        pairs = neighbours_in(store, coordinates)
        _put_nearest_first(pairs)
        queries, rows, gaps = pairs
        return Table(
            {
                "query": queries,
                "ids": store.ids.take(rows).to_numpy(),
                "distances": distances(space, gaps),
                "labels": store.labels(rows),
                "is_core": store.ledger.is_core[rows],
            }
        )


def _put_nearest_first(pairs: Pairs) -> None:
    """Points with equally many neighbours are sorted as the lines of one array: far quicker than one long sort."""
    counts = np.bincount(pairs.queries)
    starts = np.cumsum(counts) - counts
    for count in np.unique(counts[counts > 1]).tolist():
        firsts = starts[counts == count, None]
        places = firsts + np.arange(count)
        order = firsts + np.lexsort((pairs.rows[places], pairs.gaps[places]))
        pairs.rows[places], pairs.gaps[places] = pairs.rows[order], pairs.gaps[order]


def neighbours_in(store: Store, coordinates: np.ndarray) -> Pairs:
    if not (store.living and len(coordinates)):
        return Pairs(np.empty(0, np.int64), np.empty(0, np.int64), np.empty(0))
    points = store.settings.space.project(coordinates, store.threads)
    return find_pairs(store.scene.tree, points, store.settings.ball, store.threads)


def nearest_cores_in(store: Store, points: np.ndarray, ball: Ball) -> NearestCores:
    """The very nearest within a ball, so that the answers from a table's pieces can be compared."""
    cores = NearestCores.none(points)
    cores.rows[:] = nearest_cores(store.scene.tree, Reach(ball, 0.0), points, store.threads)
    found = np.flatnonzero(cores.rows != NONE)
    leaves, places = np.divmod(store.scene.tree.slots[cores.rows[found]], LEAF)
    cores.points[found] = store.scene.tree.points[leaves, :, places]
    cores.labels[found] = store.labels(cores.rows[found])
    cores.gaps[found] = gaps_between(points[found], cores.points[found], ball)
    return cores


def find_pairs(tree: Tree, points: np.ndarray, ball: Ball, threads: int) -> Pairs:
    """The neighbours are counted first, so that no more room is taken than the answer needs."""
    counts = weight_near(tree, _UNWEIGHTED, points, ball, threads).astype(np.int64)
    queries = np.repeat(np.arange(len(points)), counts)
    pairs = Pairs(queries, np.empty(len(queries), np.int64), np.empty(len(queries)))
    starts, chunk = np.cumsum(counts) - counts, first_chunk(tree)
    run(_list_neighbours, len(points), tree, points, ball, starts, pairs, threads=threads, chunk=chunk)
    return pairs


def weight_near(tree: Tree, weights: np.ndarray, points: np.ndarray, ball: Ball, threads: int) -> np.ndarray:
    """The weight of each point's neighbours. With no weights, each row weighs 1."""
    totals, chunk = np.empty(len(points)), first_chunk(tree)
    run(_weigh_neighbours, len(points), tree, weights, points, ball, totals, threads=threads, chunk=chunk)
    return totals


def have_neighbours(points: np.ndarray, among: np.ndarray, ball: Ball, threads: int) -> np.ndarray:
    """Which points have a neighbour among some others."""
    if not (len(points) and len(among)):
        return np.zeros(len(points), bool)
    tree = pack(among, threads)
    mark_rows(tree, np.ones(len(among), bool), threads)
    return np.asarray(nearest_cores(tree, Reach(ball, np.inf), points, threads) != NONE)


def gaps_between(points: np.ndarray, others: np.ndarray, ball: Ball) -> np.ndarray:
    """Row by row. A gap that is past the ball's limit may be understated, though it stays past it."""
    gaps = np.empty(len(points))
    run(_measure_gaps, len(points), points, others, ball, gaps, chunk=4096)
    return gaps


def take_marked_neighbours(tree: Tree, points: np.ndarray, ball: Ball) -> tuple[np.ndarray, np.ndarray]:
    """Unmark the marked neighbours of some points. Returns those rows, and the first point that each is near."""
    taken, count = np.empty((len(tree.slots), 2), np.int64), np.zeros(1, np.int64)
    run(_take_marked, len(points), tree, points, ball, taken, count, chunk=first_chunk(tree))
    rows, takers = taken[: count[0]].T.copy()
    return rows, takers


@kernel
def _weigh_neighbours(
    tree: Tree, weights: np.ndarray, points: np.ndarray, ball: Ball, totals: np.ndarray, start: int, stop: int
) -> None:
    walk = scratch(WALK, np.int32)
    for at in range(start, stop):
        point, total = points[at], 0.0
        start_at_root(tree, walk, (point, point), ball)
        leaf = next_leaf_near(tree, walk, point, ball)
        while leaf != NONE:
            rows = rows_near(tree.points[leaf], tree.leaves[leaf].used, point, ball)
            if len(weights):
                for lane in lanes(rows):
                    total += weights[tree.rows[leaf * LEAF + lane]]
            else:
                total += count_lanes(rows)
            leaf = next_leaf_near(tree, walk, point, ball)
        totals[at] = total


@kernel
def _list_neighbours(
    tree: Tree, points: np.ndarray, ball: Ball, starts: np.ndarray, pairs: Pairs, start: int, stop: int
) -> None:
    walk = scratch(WALK, np.int32)
    for at in range(start, stop):
        point, pair = points[at], starts[at]
        start_at_root(tree, walk, (point, point), ball)
        leaf = next_leaf_near(tree, walk, point, ball)
        while leaf != NONE:
            for lane in lanes(rows_near(tree.points[leaf], tree.leaves[leaf].used, point, ball)):
                neighbour = column(tree.points[leaf], lane)
                pairs.rows[pair] = tree.rows[leaf * LEAF + lane]
                pairs.gaps[pair] = farthest(point, point, neighbour, neighbour, ball)
                pair += 1
            leaf = next_leaf_near(tree, walk, point, ball)


@kernel
def _measure_gaps(
    points: np.ndarray, others: np.ndarray, ball: Ball, gaps: np.ndarray, start: int, stop: int
) -> None:
    for at in range(start, stop):
        gaps[at] = farthest(points[at], points[at], others[at], others[at], ball)


@kernel
def _take_marked(
    tree: Tree, points: np.ndarray, ball: Ball, taken: np.ndarray, count: np.ndarray, start: int, stop: int
) -> None:
    walk = scratch(WALK, np.int32)
    for at in range(start, stop):
        point = points[at]
        start_at_root(tree, walk, (point, point), ball)
        leaf = next_leaf_near(tree, walk, point, ball)
        while leaf != NONE:
            record = tree.leaves[leaf]
            rows = record.marked and rows_near(tree.points[leaf], record.marked, point, ball)
            record.marked &= ~rows
            for lane in lanes(rows):
                taken[count[0], 0], taken[count[0], 1] = tree.rows[leaf * LEAF + lane], at
                count[0] += 1
            leaf = next_leaf_near(tree, walk, point, ball)
