"""Steps 4 and 5: send the change to the partitions, and apply it to each one's engine.

A partition holds the rows that it owns and a halo of 2 eps. So it knows which rows within eps of its
own are core. Further out it may miss a core row, but never invents one: all its links are true.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densetide.core.errors import RowError
from densetide.core.id_index import rows_of
from densetide.distributed.folder import Bundle, Folder, Ref, Run
from densetide.distributed.manifest import Partition
from densetide.distributed.records import Records, group, join
from densetide.distributed.tiling import Sample, Tiling, halo_width
from densetide.exact.engine import ExactEngine
from densetide.exact.persistence import from_state, read_facts, to_state
from densetide.exact.settings import Settings
from densetide.exact.store import Snapshot
from densetide.model.requests import is_blank


@dataclass(frozen=True)
class Ground:
    """What all partitions share."""

    run: Run
    settings: Settings
    tiling: Tiling
    nothing: Records  # no rows, in the table's columns

    def points(self, rows: Records, column: str = "coordinates") -> np.ndarray:
        return self.settings.space.project(rows[column])


class Applied(NamedTuple):
    partition: Partition  # still without links and ids
    departures: Bundle | None
    first_places: np.ndarray | None  # in a first load: the place of each fragment's first core row


def route(ground: Ground, files: list[Ref]) -> Bundle | None:
    """Send rows to every partition that holds them, as its own or in its halo."""
    rows = ground.run.folder.read(*files)
    try:
        ground.settings.space.check(rows["coordinates"])  # the scale was not known when they were read
    except RowError as error:
        raise ValueError(f"id {rows.ids.spell(error.row)}: {error.problem}") from None
    return ground.run.send(
        "share", rows, ground.tiling.spread(ground.points(rows), halo_width(ground.settings))
    )


def standings(snapshot: Snapshot) -> Records:
    """Every row that a partition holds, with its ``fragment`` (-1 for noise) and ``is_core``."""
    rows, clustering, _, _ = snapshot
    return Records.of_batch(rows).plus(fragment=clustering.labels, is_core=clustering.is_core)


def owned_rows(folder: Folder, tiling: Tiling, number: int, file: Ref) -> tuple[Records, Settings]:
    settings, snapshot = read_facts(folder.load(file))
    owned = tiling.holds(number, settings.space.project(snapshot.rows.coordinates))
    return standings(snapshot).take(owned), settings


def sample_partition(folder: Folder, tiling: Tiling, number: int, partition: Partition) -> Sample:
    assert partition.engine is not None
    rows, settings = owned_rows(folder, tiling, number, partition.engine)
    return Sample.of(settings.space.project(rows["coordinates"]), 8192)


def apply(
    ground: Ground, number: int, source: Partition, is_split: bool, adding: list[Ref], removing: list[Ref]
) -> Applied:
    """``source`` is this partition as it was, or the one that it is split from."""
    folder, departures = ground.run.folder, None
    added = folder.read(*adding) if adding else ground.nothing
    removed = folder.read(*removing) if removing else ground.nothing
    state = folder.load(source.engine) if source.engine else to_state(ExactEngine(ground.settings))
    is_rebuilt = is_split and source.engine
    held = standings(read_facts(state)[1]) if len(removed) or is_rebuilt else ground.nothing
    if len(removed):
        departures = _send_departures(ground, number, source, held.among(removed.ids), removed)
    if is_rebuilt:
        held = held.without(removed.ids)
        held = held.take(ground.tiling.holds(number, ground.points(held), halo_width(ground.settings)))
        engine = ExactEngine(ground.settings)
        added, removed = join([ground.nothing, held, added]), ground.nothing
    else:
        engine = from_state(state)
    engine.update(
        added["coordinates"], added.ids, removed.without(added.ids).ids, added.columns.get("weights")
    )
    if not len(engine):
        return Applied(Partition(), departures, None)
    state = to_state(engine)
    rows = standings(read_facts(state)[1])
    partition = _summarise(ground, number, rows)._replace(engine=ground.run.save("engine", state))
    if source.engine:
        return Applied(partition, departures, None)
    cores = np.flatnonzero(rows["is_core"])
    places = least_by(rows["fragment"][cores], added["place"][cores, None], len(partition.sizes))
    return Applied(partition, departures, places)


def _send_departures(
    ground: Ground, number: int, source: Partition, held: Records, removed: Records
) -> Bundle | None:
    """Tell the new owner of each corrected row how it stood. A deleted row's record stays with its owner."""
    removed = removed.take(ground.tiling.holds(number, ground.points(removed)))
    rows, gone = rows_of(held.ids, removed.ids), is_blank(removed["next"])
    receivers = np.full(len(removed), number)
    receivers[~gone] = ground.tiling.owners(ground.points(removed.take(~gone), "next"))
    past = {"before": source.label(held["fragment"][rows]), "was_core": held["is_core"][rows], "gone": gone}
    return ground.run.send("departures", Records(removed.ids, past), group(receivers))


def _summarise(ground: Ground, number: int, rows: Records) -> Partition:
    points, fragments, is_core = ground.points(rows), rows["fragment"], rows["is_core"]
    own, count = ground.tiling.holds(number, points), int(fragments.max()) + 1
    seam = rows.take(is_core & ~ground.tiling.holds(number, points, -halo_width(ground.settings)))
    return Partition(
        seam=ground.run.save("seam", seam.state()) if len(seam) else None,
        rows=int(own.sum()),
        halo=int((~own).sum()),
        sizes=np.bincount(fragments[own] + 1, minlength=count + 1)[1:],
        cores=np.bincount(fragments[own & is_core], minlength=count),
        anchors=least_by(fragments[is_core], rows["coordinates"].compress(is_core, axis=0), count),
    )


def least_by(groups: np.ndarray, values: np.ndarray, count: int) -> np.ndarray:
    """The least row of each group, comparing column by column."""
    least = np.full((values.shape[1], count), np.inf)
    for axis in range(values.shape[1]):
        column = values[:, axis].astype(float)
        np.minimum.at(least[axis], groups, column)
        tied = np.flatnonzero(column == least[axis][groups])
        groups, values = groups[tied], values[tied]
    return least.T
