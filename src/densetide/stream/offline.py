"""The offline phase: a weighted DBSCAN over the leaders, and the labels and scores that follow from it."""

import math
from dataclasses import dataclass
from functools import cached_property
from typing import NamedTuple

import numpy as np

from densetide.core.events import Events
from densetide.core.identity import carry_ids, count_overlaps
from densetide.core.metrics import ball_of
from densetide.dbscan.borders import Reach, nearest_core, nearest_cores, same_cluster_reach
from densetide.dbscan.clustering import NOISE, cluster
from densetide.dbscan.cores import UNWEIGHTED, Density, whole_weights
from densetide.index.distance import Ball
from densetide.index.packing import mark_rows, pack
from densetide.index.tree import NONE, Tree
from densetide.runtime.vectors import SQUARES, SUM
from densetide.stream.leaders import Leaders, living, whole_of
from densetide.stream.valleys import Landscape, part_at_valleys

# Centres lie farther apart than the rows that they stand for, so they link at a multiple of eps.
LINK = {"neighborhood": 1.1, "leader": 1.5}
NO_CLUSTER_SCORE = -1.5  # noise, which is below -1, but no stranger than that
_NOISE = np.array([NOISE])


class Roster(NamedTuple):
    """The clusters at the last offline phase, in the order of their ids."""

    ids: np.ndarray = np.empty(0, np.int64)
    weights: np.ndarray = np.empty(0)
    born: np.ndarray = np.empty(0, np.int64)  # how many rows had been learned
    next_id: int = 0


class Request(NamedTuple):
    rule: str
    radius: float
    norm: int
    min_weight: float
    fading: float
    valley: float | None = None
    label_all: bool = False


@dataclass
class Centres:
    """The paper's list of centres: what the offline phase clustered, and with what result."""

    points: np.ndarray
    tree: Tree  # the dense centres are marked
    labels: np.ndarray  # and then NOISE, which is where NONE points
    is_dense: np.ndarray
    request: Request

    @cached_property
    def _farthest(self) -> float:
        """A dense centre stands for core rows up to eps / 2 away, and their border rows lie up to eps beyond.

        With many columns the two steps are nearly at right angles, and add up to less than 1.5 eps.
        """
        cosine = min(2 / math.sqrt(self.points.shape[1]), 1)
        return self.request.radius * math.sqrt(1.25 + cosine)

    @cached_property
    def _reach(self) -> Reach:
        request = self.request
        linked = same_cluster_reach(ball_of(request.norm, request.radius * min(LINK.values())))
        ball = Ball(request.norm, np.inf) if request.label_all else ball_of(request.norm, self._farthest)
        return Reach(ball, 0.0 if request.valley else linked.close_enough)

    def predict(self, points: np.ndarray, threads: int) -> np.ndarray:
        """The label of each point's nearest dense centre within reach."""
        return self.labels.take(nearest_cores(self.tree, self._reach, points, threads))

    def predict_one(self, points: np.ndarray) -> int:
        return self.labels.item(nearest_core(self.tree, self._reach, points))

    def score(self, points: np.ndarray, threads: int) -> tuple[np.ndarray, np.ndarray]:
        """Each point's label, and minus its distance to the nearest dense centre, in units of the reach.

        While no centre is dense every row is noise, and scores by its distance to any centre, below that.
        """
        if not len(self.points):
            return np.full(len(points), NOISE), np.full(len(points), NO_CLUSTER_SCORE)
        tree, norm, best = self.tree, self.request.norm, 0.0
        if not self.is_dense.any():
            best = NO_CLUSTER_SCORE
            mark_rows(tree := pack(self.points, threads), ~self.is_dense)
        nearest = nearest_cores(tree, Reach(self._reach.ball, 0.0), points, threads)
        labels = self.labels[nearest]
        if len(far := np.flatnonzero(nearest == NONE)):
            nearest[far] = nearest_cores(tree, Reach(Ball(norm, np.inf), 0.0), points[far], threads)
        return labels, best - self.lengths(points - self.points.take(nearest, axis=0))

    def lengths(self, offsets: np.ndarray) -> np.ndarray:
        """In units of the reach."""
        if (norm := self.request.norm) == SQUARES:
            return np.sqrt(np.einsum("ij,ij->i", offsets, offsets)) / self._farthest
        return np.linalg.norm(offsets, 1 if norm == SUM else np.inf, axis=1) / self._farthest


class Outcome(NamedTuple):
    centres: Centres
    roster: Roster
    events: Events
    minis: np.ndarray  # the living ones; the rest is for each of them
    labels: np.ndarray
    is_dense: np.ndarray
    weights: np.ndarray
    min_weight: float


def generate_clusters(leaders: Leaders, request: Request, roster: Roster, threads: int) -> Outcome:
    """Cluster the leaders. Ids are carried on through the cluster that each dense mini was last in."""
    micros, minis = living(leaders)
    weights, means = whole_of(leaders.weights, minis) * request.fading, whole_of(leaders.means, minis)
    ball, link = (ball_of(request.norm, request.radius * scale) for scale in (1, LINK[request.rule]))
    if request.rule == "leader":
        points, sent_as = _list_centres(leaders, micros, means, weights >= request.min_weight)
        density = Density(ball, UNWEIGHTED, 1)
    else:
        points, sent_as = means, None
        density = Density(ball, *whole_weights(weights, request.min_weight))
    tree = pack(points, threads)
    found = cluster(tree, density, len(points), threads, link)
    if request.valley:
        found = part_at_valleys(Landscape(tree, points, weights, link), found, ball, request.valley, threads)
    found_labels = np.concatenate((found.labels, _NOISE))
    labels, is_dense = found_labels[:-1], found.is_core
    if sent_as is not None:
        labels, is_dense = found_labels[sent_as], np.append(is_dense, False)[sent_as]

    before, serials = leaders.minis["cluster"][minis], leaders.minis["serial"][minis]
    both = is_dense & (before != NOISE)
    overlaps = count_overlaps(roster.ids.searchsorted(before[both]), labels[both], weights[both])
    sizes = np.bincount(labels + 1, weights, found.n_clusters + 1)[1:]

    def oldest_serial(clusters: np.ndarray) -> np.ndarray:
        oldest = np.full(found.n_clusters, serials.max())
        np.minimum.at(oldest, labels[is_dense], serials[is_dense])
        return oldest[clusters, None]

    ids, heirs_of, events, next_id = carry_ids(
        roster.ids, roster.weights, sizes, overlaps, oldest_serial, roster.next_id
    )
    order, born = ids.argsort(), np.concatenate((roster.born, leaders.head["rows"]))[heirs_of]
    roster, names = Roster(ids[order], sizes[order], born[order], next_id), np.concatenate((ids, _NOISE))
    centres = Centres(points, tree, names[found_labels], found.is_core, request)
    return Outcome(centres, roster, events, minis, names[labels], is_dense, weights, request.min_weight)


def _list_centres(
    leaders: Leaders, micros: np.ndarray, means: np.ndarray, dense: np.ndarray
) -> tuple[np.ndarray, np.ndarray]:
    """The paper's rule: a micro leader's centre if all its minis are dense, or else the dense minis.

    Also returns, for each mini, the position of the centre that stands for it, or -1.
    """
    parent = np.repeat(np.arange(len(micros)), leaders.micros["children"][micros])
    uniform = np.bincount(parent[~dense], minlength=len(micros)) == 0
    alone = dense & ~uniform[parent]
    sent_as = np.where(uniform[parent], np.cumsum(uniform)[parent] - 1, -1)
    sent_as[alone] = np.count_nonzero(uniform) + np.arange(np.count_nonzero(alone))
    return np.concatenate([leaders.centres[micros[uniform]], means[alone]]), sent_as
