"""Steps 4 and 5: send the change to the partitions, and apply it to each one's engine.

A partition holds the rows that it owns and a halo of 2 eps. So it knows which rows within eps of its
own are core. Further out it may miss a core row, but never invents one: all its links are true.
"""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densetide.core.errors import RowError
from densetide.core.id_index import rows_of
from densetide.core.metrics import Moments
from densetide.distributed.catalog import Partition
from densetide.distributed.flows import Flow
from densetide.distributed.folder import Bundle, Folder, Ref, Writer
from densetide.distributed.records import Records, group, join
from densetide.distributed.tiling import Sample, Tiling, halo_width
from densetide.exact.batch import Batch
from densetide.exact.engine import ExactEngine
from densetide.exact.persistence import from_state, read_facts, to_state
from densetide.exact.settings import Settings
from densetide.exact.store import Snapshot
from densetide.model.requests import is_blank
from densetide.model.rows import BLANK, StoredRows


@dataclass(frozen=True)
class Ground:
    """What all partitions share."""

    writer: Writer
    settings: Settings
    tiling: Tiling
    nothing: Records  # no rows, in the table's columns

    def points(self, rows: Records, column: str = "coordinates") -> np.ndarray:
        return self.settings.space.project(rows[column])


class Place(NamedTuple):
    """All that it takes to read a partition's rows."""

    folder: Folder
    tiling: Tiling
    number: int
    partition: Partition

    def owned_rows(self) -> tuple[Records, Settings]:
        assert self.partition.engine is not None
        settings, snapshot = read_facts(self.folder.load(self.partition.engine))
        owned = self.tiling.holds(self.number, settings.space.project(snapshot.rows.coordinates))
        return standings(snapshot).take(owned), settings


class Applied(NamedTuple):
    partition: Partition  # still without links and ids
    departures: (
        Bundle | None
    )  # the old values of rows, with ``before``, ``was_core``, ``is_gone``, ``is_blanked``
    arrivals: Ref | None  # in a retune: its rows, with ``before`` and ``was_core``
    first_places: np.ndarray | None  # in a first load: the place of each fragment's first core row


def route(ground: Ground, files: list[Ref]) -> Bundle | None:
    """Send rows to every partition that holds them, as its own or in its halo."""
    rows = ground.writer.folder.read(*files)
    try:
        ground.settings.space.check(rows["coordinates"])  # the scale was not known when they were read
    except RowError as error:
        raise ValueError(f"id {rows.ids.spell(error.row)}: {error.problem}") from None
    return ground.writer.send(
        "share", rows, ground.tiling.spread(ground.points(rows), halo_width(ground.settings))
    )


def standings(snapshot: Snapshot) -> Records:
    """Every row that a partition holds, with its ``fragment`` (-1 for noise) and ``is_core``."""
    rows, clustering, _, _ = snapshot
    return Records.of_batch(rows).plus(fragment=clustering.labels, is_core=clustering.is_core)


def read_rows(place: Place) -> StoredRows:
    rows = place.owned_rows()[0]
    labels = place.partition.label(rows["fragment"])
    return StoredRows(rows.batch(), np.zeros(len(rows), np.int64), labels, rows["is_core"])


def sample_partition(place: Place) -> Sample:
    rows, settings = place.owned_rows()
    return Sample.of(settings.space.project(rows["coordinates"]), 8192)


def measure(place: Place) -> Moments:
    return Moments.of(place.owned_rows()[0]["coordinates"])


def release(writer: Writer, place: Place) -> Flow:
    """Its rows with how they stand, to be sent to new partitions."""
    rows = read_rows(place)
    return Flow.of(writer, Records.of_batch(rows.values).plus(before=rows.labels, was_core=rows.is_core))


def apply(
    ground: Ground, number: int, source: Partition, is_split: bool, adding: list[Ref], removing: list[Ref]
) -> Applied:
    """``source`` is this partition as it was, or the one that it is split from."""
    folder = ground.writer.folder
    added = folder.read(*adding) if adding else ground.nothing
    removed = folder.read(*removing) if removing else ground.nothing
    state = folder.load(source.engine) if source.engine else to_state(ExactEngine(ground.settings))
    is_rebuilt = is_split and source.engine
    held = standings(read_facts(state)[1]) if len(removed) or is_rebuilt else ground.nothing
    departures = _send_departures(ground, number, source, held, added, removed)
    arrivals = _save_arrivals(ground, added) if "before" in added.columns else None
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
        return Applied(Partition(), departures, None, None)
    state = to_state(engine)
    rows = standings(read_facts(state)[1])
    partition = _summarise(ground, number, rows)._replace(engine=ground.writer.save("engine", state))
    if source.engine or "place" not in added.columns:
        return Applied(partition, departures, arrivals, None)
    cores = np.flatnonzero(rows["is_core"])
    places = least_by(rows["fragment"][cores], added["place"][cores, None], len(partition.sizes))
    return Applied(partition, departures, arrivals, places)


def _send_departures(
    ground: Ground, number: int, source: Partition, held: Records, added: Records, removed: Records
) -> Bundle | None:
    """Tell the new owner of each corrected row how it stood. A deleted row's record stays with its owner."""
    told, receivers = [], []
    if len(removed):
        removed = removed.take(ground.tiling.holds(number, ground.points(removed)))
        held, is_gone = held.among(removed.ids), is_blank(removed["next"])
        held = held.take(rows_of(held.ids, removed.ids))
        owners = np.full(len(removed), number)
        owners[~is_gone] = ground.tiling.owners(ground.points(removed.take(~is_gone), "next"))
        past = {"before": source.label(held["fragment"]), "was_core": held["is_core"]}
        told.append(
            Records.of_batch(removed.batch()).plus(**past, is_gone=is_gone, is_blanked=removed["is_blanked"])
        )
        receivers.append(owners)
    if "was_blank" in added.columns and len(filled := added.take(added["was_blank"])):
        told.append(_as_blank(filled.take(ground.tiling.holds(number, ground.points(filled)))))
        receivers.append(np.full(len(told[-1]), number))
    return ground.writer.send("departures", join(told), group(np.concatenate(receivers))) if told else None


def _as_blank(rows: Records) -> Records:
    """The departures of rows that had an empty coordinate."""
    values, never = rows.batch(), np.zeros(len(rows), bool)
    weights = None if values.weights is None else np.ones(len(rows))
    blank = Records.of_batch(Batch(np.full_like(values.coordinates, np.nan), rows.ids, weights))
    return blank.plus(before=np.full(len(rows), BLANK), was_core=never, is_gone=never, is_blanked=never)


def _save_arrivals(ground: Ground, added: Records) -> Ref:
    past = Records(added.ids, {name: added[name] for name in ("before", "was_core")})
    return ground.writer.save("arrivals", past.state(), lasting=False)


def _summarise(ground: Ground, number: int, rows: Records) -> Partition:
    points, fragments, is_core = ground.points(rows), rows["fragment"], rows["is_core"]
    own, count = ground.tiling.holds(number, points), int(fragments.max()) + 1
    seam = rows.take(is_core & ~ground.tiling.holds(number, points, -halo_width(ground.settings)))
    return Partition(
        seam=ground.writer.save("seam", seam.state()) if len(seam) else None,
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
