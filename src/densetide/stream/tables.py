"""The summary and its clusters, as tables in the user's coordinates."""

import numpy as np

from densetide.core.extents import measure_clusters
from densetide.core.metrics import Space
from densetide.core.table import Table
from densetide.stream.leaders import Leaders, living
from densetide.stream.offline import Outcome


def leaders(held: Leaders, outcome: Outcome, space: Space, names: list[str] | None) -> Table:
    """A row for each mini. ``radius`` is the root mean square distance of its rows, in units of eps."""
    micros, minis = living(held)
    columns = {
        "id": held.minis["serial"][minis],
        "micro": np.repeat(held.micros["serial"][micros], held.micros["children"][micros]),
        "weight": outcome.weights,
        "radius": np.sqrt(held.variances[minis, 0].sum(axis=1)) / outcome.centres.request.radius,
        "is_dense": outcome.is_dense,
        "cluster": outcome.labels,
        "centre": space.unproject(held.means[minis, 0]),
    }
    return Table({name: column.copy() for name, column in columns.items()}, names)


def centres(outcome: Outcome, space: Space, names: list[str] | None) -> Table:
    """The dense centres that the offline phase joined into clusters."""
    sent = outcome.centres
    return Table(
        {"cluster": sent.labels[:-1][sent.is_dense], "centre": space.unproject(sent.points[sent.is_dense])},
        names,
    )


def clusters(held: Leaders, outcome: Outcome, space: Space, names: list[str] | None) -> Table:
    """The extent is that of the cluster's minis, as the rows themselves are gone."""
    roster, inside = outcome.roster, outcome.labels >= 0
    places = space.unproject(held.means[outcome.minis[inside], 0])
    which = roster.ids.searchsorted(outcome.labels[inside])
    members = places, which, outcome.weights[inside]
    measures = measure_clusters(space, lambda: [members], len(roster.ids), places.shape[1])
    return Table({"id": roster.ids.copy(), "born": roster.born.copy()} | measures, names)
