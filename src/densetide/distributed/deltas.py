"""Steps 7 and 8: compare each partition's rows with how they stood, and write its piece of the run's delta.

A cluster's id is known only once all partitions are compared. Nearly every row goes on with the rest of its
cluster, so the comparison lists just the others, and a partition is read again only if such a cluster is renamed.
"""

from collections.abc import Callable, Sequence
from dataclasses import dataclass
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from densetide.core.id_index import ABSENT, rows_of
from densetide.core.identity import Overlaps, count_overlaps
from densetide.dbscan.clustering import NOISE
from densetide.distributed.catalog import Partition
from densetide.distributed.folder import Folder, Ref, Writer
from densetide.distributed.partition import Place, standings
from densetide.distributed.records import Records, join
from densetide.exact.ledger import GONE
from densetide.exact.persistence import read_facts
from densetide.model.delta import Delta
from densetide.model.requests import NO_IDS
from densetide.model.rows import BLANK, NO_ROWS, StoredRows

_NO_ID = -9  # no row has this label
_LABELS, _FLAGS = np.empty(0, np.int64), np.empty(0, bool)
_NO_HISTORIES = Records(
    NO_IDS,
    {"before": _LABELS, "was_core": _FLAGS, "is_corrected": _FLAGS, "fragment": _LABELS, "is_core": _FLAGS},
)


@dataclass(frozen=True)
class Pieces(Sequence[Delta]):
    """A delta in files, which are read one at a time."""

    folder: Folder
    files: list[Ref]

    def __len__(self) -> int:
        return len(self.files)

    def __getitem__(self, number: Any) -> Any:
        return Delta.from_state(self.folder.load(self.files[number]))

    def readers(self) -> list[Callable[[], Delta]]:
        """A call for each piece, which a worker can make too."""
        return [partial(Pieces(self.folder, [file]).__getitem__, 0) for file in self.files]


def save_delta(writer: Writer, delta: Delta) -> Ref | None:
    return writer.save("piece", delta.state(), lasting=False) if len(delta) else None


class Comparison(NamedTuple):
    """A partition's rows, against how they stood."""

    shared: Overlaps  # rows that are core before and after, by old cluster id and new fragment
    old_ids: np.ndarray  # for each fragment, the label that its rows had unless they are listed
    listed: Ref | None = None
    departures: Sequence[Ref] = ()

    @classmethod
    def unchanged(cls, partition: Partition) -> "Comparison":
        """In a first load no fragment has an id yet, so this is empty."""
        known = len(partition.ids)
        return cls(Overlaps(partition.ids, np.arange(known), partition.cores[:known]), partition.ids)

    def renamed(self, partition: Partition) -> np.ndarray:
        """Which fragments have rows that are not listed, and yet have a new label."""
        return np.asarray((self.old_ids != _NO_ID) & (self.old_ids != partition.ids) & (partition.sizes > 0))


def compare(
    writer: Writer, place: Place, source: Partition, arrivals: Ref | None, departures: list[Ref]
) -> Comparison:
    """``source`` is the partition as it was, or the one that it is split from."""
    rows = _histories(place, source, arrivals, departures) if place.partition.engine else _NO_HISTORIES
    before, fragments, always = rows["before"], rows["fragment"], rows["was_core"] & rows["is_core"]
    shared = count_overlaps(before[always], fragments[always])
    old_ids = _main_sources(shared, len(place.partition.sizes))
    is_odd = before != np.append(old_ids, NOISE)[fragments]
    listed = join([_NO_HISTORIES, rows]).take(
        is_odd | (rows["was_core"] != rows["is_core"]) | rows["is_corrected"]
    )
    file = writer.save("listed", listed.state(), lasting=False) if len(listed) else None
    return Comparison(shared, old_ids, file, departures)


def _histories(place: Place, source: Partition, arrivals: Ref | None, departures: list[Ref]) -> Records:
    folder, rows = place.folder, place.owned_rows()[0]
    before = np.full(len(rows), GONE)
    was_core, is_corrected = np.zeros(len(rows), bool), np.zeros(len(rows), bool)

    def recall(past: Records) -> np.ndarray:
        found = rows_of(past.ids, rows.ids)
        known = found != ABSENT
        before[known], was_core[known] = past["before"][found[known]], past["was_core"][found[known]]
        return np.asarray(known)

    if source.engine:
        held = standings(read_facts(folder.load(source.engine))[1])
        recall(held.plus(before=source.label(held["fragment"]), was_core=held["is_core"]))
    if arrivals:
        recall(folder.read(arrivals))
    if departures:  # last, as a corrected row's old owner knows best
        is_corrected = recall(folder.read(*departures))
    return rows.plus(before=before, was_core=was_core, is_corrected=is_corrected)


def _main_sources(shared: Overlaps, fragments: int) -> np.ndarray:
    """For each fragment, the old cluster such that each is the other's largest overlap."""
    order = np.argsort(-shared.shared, kind="stable")
    old, new = shared.old[order], shared.new[order]
    mutual = np.intersect1d(np.unique(old, return_index=True)[1], np.unique(new, return_index=True)[1])
    sources = np.full(fragments, _NO_ID)
    sources[new[mutual]] = old[mutual]
    return sources


def write_piece(writer: Writer, place: Place, comparison: Comparison) -> tuple[Ref | None, int]:
    """The file, if any row changed; and how many labels did. The partition has its ids by now."""
    rows = _changed_rows(place, comparison)
    old, gone = NO_ROWS, rows.take(np.empty(0, np.int64))
    if comparison.departures:
        told = place.folder.read(*comparison.departures)
        old = StoredRows(told.batch(), np.zeros(len(told), np.int64), told["before"], told["was_core"])
        gone = told.take(told["is_gone"])
        gone = gone.plus(after=np.where(gone["is_blanked"], BLANK, GONE), is_core=np.zeros(len(gone), bool))
    rows = join([rows, gone])
    delta = Delta(rows.ids, rows["before"], rows["after"], rows["was_core"], rows["is_core"], old)
    return save_delta(writer, delta), len(delta.relabelled())


def _changed_rows(place: Place, comparison: Comparison) -> Records:
    """Of those that the partition owns: ``before``, ``after``, ``was_core`` and ``is_core``."""
    rows = place.folder.read(comparison.listed) if comparison.listed else _NO_HISTORIES
    if (renamed := comparison.renamed(place.partition)).any():
        others = place.owned_rows()[0]
        others = others.take(np.append(renamed, False)[others["fragment"]]).without(rows.ids)
        before, never = comparison.old_ids[others["fragment"]], np.zeros(len(others), bool)
        rows = join([rows, others.plus(before=before, was_core=others["is_core"], is_corrected=never)])
    after = place.partition.label(rows["fragment"])
    differs = (rows["before"] != after) | (rows["was_core"] != rows["is_core"]) | rows["is_corrected"]
    columns = {name: rows[name] for name in ("before", "was_core", "is_core")}
    return Records(rows.ids, columns | {"after": after}).take(differs)
