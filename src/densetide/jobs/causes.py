"""The rows whose coming or going made a merge, a split, a birth or a death.

A split is a merge seen backwards, and a death is a birth. So each compares the model in which the cluster is
*whole* (after a merge or a birth, before a split or a death) with the *other* one, across the run.

A *gain* is a row that only the whole model has at its place, or that is heavier there. A *link* is a core of the
whole cluster that the other model has not as a core at that place. A link that is at the same place in both has
*turned* core, through the gains around it.
"""

from collections.abc import Callable, Iterator
from typing import NamedTuple

import numpy as np

from densetide.core.events import Event
from densetide.core.id_index import ABSENT, rows_of
from densetide.core.ids import Ids
from densetide.exact.bridges import find_bridges
from densetide.exact.neighbours import find_pairs, gaps_between, have_neighbours, weight_near
from densetide.exact.settings import Settings
from densetide.index.packing import pack
from densetide.model.rows import StoredRows
from densetide.runtime.threads import ALL_CORES

_TURNED_AT_ONCE = 256  # bounds the pairs that are held


class Causes(NamedTuple):
    rows: Ids  # gains
    turned: Ids


class Comparison:
    """``changed`` and ``other`` are the rows that the run changed, as the two models have them."""

    def __init__(
        self,
        settings: Settings,
        whole: Callable[[], Iterator[StoredRows]],
        changed: StoredRows,
        other: StoredRows,
    ) -> None:
        self.settings, self.whole = settings, whole
        self.changed, self.other = changed.clustered(), other.clustered()
        self.points = self._points_of(self.changed)
        twins = rows_of(self.other.ids, self.changed.ids)
        has_twin = twins != ABSENT
        both, twin = np.flatnonzero(has_twin), self.other.take(twins[has_twin])

        # Of each changed row in the other model. One that is not there is given no weight.
        self.other_points, other_weights = self.points.copy(), np.zeros(len(twins))
        self.other_cluster = np.full(len(twins), ABSENT)  # of which it is a core
        if len(both):
            self.other_points[both], other_weights[both] = (
                self._points_of(twin),
                twin.values.weights_or_ones(),
            )
            self.other_cluster[both] = np.where(twin.is_core, twin.labels, ABSENT)
        self.stays = has_twin & (self.points == self.other_points).all(axis=1)
        self.is_heavier = self.changed.values.weights_or_ones() > other_weights
        self.is_gain = ~self.stays | self.is_heavier

    def causes(self, event: Event) -> Causes:
        is_lasting_core = self.stays & (self.other_cluster != ABSENT)
        links = np.flatnonzero(
            self.changed.is_core & (self.changed.labels == event.cluster) & ~is_lasting_core
        )
        if event.others:
            links = self._bridges(event, links)
        placed, turned = links[~self.stays[links]], links[self.stays[links]]
        is_cause = self._gains_that_turned(turned)
        is_cause[placed] = True
        helped = self._needing_more(placed, is_cause) if event.others else placed
        is_cause[self.is_gain] |= self._are_near(self.points[self.is_gain], self.points[helped])
        return Causes(self.changed.ids.take(np.flatnonzero(is_cause)), self.changed.ids.take(turned))

    def _points_of(self, rows: StoredRows) -> np.ndarray:
        coordinates = rows.values.coordinates
        return self.settings.space.project(coordinates, ALL_CORES) if len(rows) else coordinates

    def _are_near(self, points: np.ndarray, others: np.ndarray) -> np.ndarray:
        return have_neighbours(points, others, self.settings.ball, ALL_CORES)

    def _bridges(self, event: Event, links: np.ndarray) -> np.ndarray:
        """The links that join what are separate clusters in the other model."""
        points, shores = self.points[links], self._shores(event.cluster, links)
        is_carried = np.zeros(len(links), bool)
        for side in {
            event.cluster,
            *event.others,
        } - shores.keys():  # none of its cores stayed: they were moved
            shores[side] = np.flatnonzero(self.other_cluster[links] == side)
            is_carried[shores[side]] = True
        in_order = [shores[side] for side in sorted(shores)]
        return links[is_carried | find_bridges(points, in_order, self.settings.ball, ALL_CORES)]

    def _shores(self, cluster: int, links: np.ndarray) -> dict[int, np.ndarray]:
        """For each cluster of the other model that has lasting cores in this one: the links that are near them."""
        shores: dict[int, np.ndarray] = {}
        link_ids, link_points = self.changed.ids.take(links), self.points[links]
        for rows in self.whole():
            lasting = rows.where(rows.is_core & (rows.labels == cluster)).without(link_ids)
            sides = np.append(self.other.labels, cluster)[rows_of(self.other.ids, lasting.ids)]
            points = self._points_of(lasting)
            for side in np.unique(sides).tolist():
                near = np.flatnonzero(self._are_near(link_points, points[sides == side]))
                shores[side] = np.union1d(shores.get(side, near), near)
        return shores

    def _gains_that_turned(self, turned: np.ndarray) -> np.ndarray:
        """Which changed rows add weight around these. One that only moved about among their neighbours adds none."""
        is_cause, gains, ball = (
            np.zeros(len(self.changed), bool),
            np.flatnonzero(self.is_gain),
            self.settings.ball,
        )
        if not len(turned):
            return is_cause
        tree = pack(self.points[gains], ALL_CORES)
        for start in range(0, len(turned), _TURNED_AT_ONCE):
            points = self.points[turned[start : start + _TURNED_AT_ONCE]]
            pairs = find_pairs(tree, points, ball, ALL_CORES)
            rows = gains[pairs.rows]
            was_outside = gaps_between(points[pairs.queries], self.other_points[rows], ball) > ball.limit
            is_cause[rows[was_outside | self.is_heavier[rows]]] = True
        return is_cause

    def _needing_more(self, links: np.ndarray, is_cause: np.ndarray) -> np.ndarray:
        """The links that would not be core if the causes so far were the only gains."""
        points, totals = self.points[links], np.zeros(len(links))
        other_gains = self.changed.ids.take(np.flatnonzero(self.is_gain & ~is_cause))
        if not (len(links) and len(other_gains)):
            return links[:0]
        for rows in self.whole():
            if len(rows := rows.clustered().without(other_gains)):
                tree, weights = pack(self._points_of(rows), ALL_CORES), rows.values.weights_or_ones()
                totals += weight_near(tree, weights, points, self.settings.ball, ALL_CORES)
        return links[totals < self.settings.min_samples]
