"""What a run did to the rows, in a form that can be undone. Changes, history and undo all derive from it."""

from collections.abc import Iterable
from dataclasses import dataclass, replace
from functools import reduce

import numpy as np
import pyarrow as pa

from densetide.core.id_index import ABSENT, contains, rows_of
from densetide.core.identity import Overlaps, count_overlaps
from densetide.core.ids import Ids
from densetide.core.state import State, require, sound_state
from densetide.core.table import to_arrow_array
from densetide.exact.changes import Counts
from densetide.exact.ledger import GONE
from densetide.model.rows import BLANK, NO_ROWS, StoredRows

_COLUMNS = {"before": np.int64, "after": np.int64, "was_core": np.bool_, "is_core": np.bool_}


@dataclass(frozen=True)
class Delta:
    """Each row that changed in any way, once. The label GONE means that it was, or is, not in the table."""

    ids: Ids
    before: np.ndarray
    after: np.ndarray
    was_core: np.ndarray
    is_core: np.ndarray
    old: StoredRows  # those of them that were removed or corrected, as they were

    @classmethod
    def between(cls, old: StoredRows, new: StoredRows) -> "Delta":
        """From rows as they were and as they are. Rows that are the same in both are left out."""
        was = rows_of(old.ids, new.ids) if len(old) else np.full(len(new), ABSENT)
        known = np.flatnonzero(was != ABSENT)
        is_gone, is_kept = np.ones(len(old), bool), np.zeros(len(old), bool)
        is_gone[was[known]] = False
        is_kept[was[known]] = same_rows(old.take(was[known]), new.take(known))

        before, was_core = np.append(old.labels, GONE)[was], np.append(old.is_core, False)[was]
        differs = (before != new.labels) | (was_core != new.is_core) | ~np.append(is_kept, False)[was]
        changed, gone = np.flatnonzero(differs), old.where(is_gone).oldest_first()
        changed = changed[np.argsort(new.serials[changed], kind="stable")]
        return cls(
            gone.ids.followed_by(new.ids.take(changed)),
            np.concatenate([gone.labels, before[changed]]).astype(np.int64, copy=False),
            np.concatenate([np.full(len(gone), GONE), new.labels[changed]]),
            np.concatenate([gone.is_core, was_core[changed]]),
            np.concatenate([np.zeros(len(gone), bool), new.is_core[changed]]),
            old.where(~is_kept),
        )

    @classmethod
    def net(cls, deltas: Iterable["Delta"]) -> "Delta":
        """What deltas did in turn: each row from the first that has it to the last."""
        deltas = list(deltas) or [NO_CHANGE]
        if len(deltas) == 1:
            return deltas[0]
        ids = Ids.joined([each.ids for each in deltas])
        before, after, was_core, is_core = (
            np.concatenate([getattr(each, name) for each in deltas]) for name in _COLUMNS
        )
        first, last = _first_and_last(ids)
        existed = ids.take(first[before[first] != GONE])

        old_ids = Ids.joined([each.old.ids for each in deltas])
        is_original = np.zeros(len(old_ids), bool)
        is_original[_first_and_last(old_ids)[0]] = True
        is_original &= contains(existed, old_ids)
        shares = np.split(is_original, np.cumsum([len(each.old) for each in deltas])[:-1])
        old = reduce(StoredRows.followed_by, map(StoredRows.where, (each.old for each in deltas), shares))

        net = cls(ids.take(last), before[first], after[last], was_core[first], is_core[last], old)
        return net.where(
            (net.before != net.after) | (net.was_core != net.is_core) | contains(old.ids, net.ids)
        )

    @classmethod
    def from_state(cls, state: State) -> "Delta":
        with sound_state(state, "delta"):
            ids = Ids.from_arrays(state.arrays, "ids")
            before, after, was_core, is_core = (
                state.array(name, kind, len(ids)) for name, kind in _COLUMNS.items()
            )
            require(len(ids) == 0 or min(before.min(), after.min()) >= BLANK - 1, "the changes")
            return cls(ids, before, after, was_core, is_core, StoredRows.from_state(state, "old_"))

    def state(self) -> State:
        columns = {name: getattr(self, name) for name in _COLUMNS}
        return State("delta", {}, self.ids.arrays("ids") | columns | self.old.arrays("old_"))

    def __len__(self) -> int:
        return len(self.ids)

    def where(self, kept: np.ndarray) -> "Delta":
        """Some of the rows. ``old`` stays whole."""
        rows = np.flatnonzero(kept)
        columns = {name: getattr(self, name)[rows] for name in _COLUMNS}
        return replace(self, ids=self.ids.take(rows), **columns)

    @property
    def is_new_value(self) -> np.ndarray:
        """Which rows were inserted or corrected."""
        return np.asarray((self.after != GONE) & ((self.before == GONE) | contains(self.old.ids, self.ids)))

    def relabelled(self) -> "Delta":
        """The rows whose label changed, as users see labels: -2 for any row that is not clustered."""
        before, after = np.maximum(self.before, GONE), np.maximum(self.after, GONE)
        return replace(self, before=before, after=after).where(before != after)

    def change_table(self) -> pa.Table:
        rows = self.relabelled()
        columns = [rows.ids.to_arrow(), to_arrow_array(rows.before), to_arrow_array(rows.after)]
        return pa.Table.from_arrays(columns, ["id", "before", "after"])

    def counts(self) -> Counts:
        was_in, is_in = self.before > GONE, self.after > GONE
        kinds = (~was_in & is_in, was_in & is_in & self.is_new_value, was_in & ~is_in)
        inserted, corrected, deleted = (int(np.count_nonzero(kind)) for kind in kinds)
        return Counts(inserted, corrected, deleted, 0, 0, 0)

    def overlaps(self) -> Overlaps:
        """By cluster id. They are whole for each cluster that starts or ends, as all its rows are here."""
        always = self.was_core & self.is_core
        (old, before), (new, after) = (
            np.unique(each[always], return_inverse=True) for each in (self.before, self.after)
        )
        pairs = count_overlaps(before, after)
        return Overlaps(old[pairs.old], new[pairs.new], pairs.shared)

    def stayed(self, rows: StoredRows) -> tuple[np.ndarray, StoredRows]:
        """Of some rows as they are: the positions of those whose values it left alone, and those as they were."""
        found = rows_of(self.ids, rows.ids)
        kept = np.flatnonzero(~np.append(self.is_new_value, False)[found])
        rows, found = rows.take(kept), found[kept]
        labels, is_core, touched = rows.labels.astype(np.int64), rows.is_core, found != ABSENT
        labels[touched], is_core[touched] = self.before[found[touched]], self.was_core[found[touched]]
        return kept, replace(rows, labels=labels, is_core=is_core)

    def removed(self) -> StoredRows:
        """The rows that it deleted or corrected, as they were before all of it."""
        found = rows_of(self.ids, self.old.ids)
        return replace(self.old, labels=self.before[found], is_core=self.was_core[found])


def same_rows(old: StoredRows, new: StoredRows) -> np.ndarray:
    """Row by row, whether it was neither corrected nor given, or relieved of, a time."""
    if (old.values.times is None) != (new.values.times is None) or not len(old):
        return np.zeros(len(old), bool)
    return np.asarray((old.serials == new.serials) & old.values.equals(new.values, blanks_too=True))


def _first_and_last(ids: Ids) -> tuple[np.ndarray, np.ndarray]:
    """The first and the last row of each id, in the order of the last."""
    lasts, places = rows_of(ids, ids), np.arange(len(ids))
    first = places.copy()
    np.minimum.at(first, lasts, places)
    last = np.flatnonzero(lasts == places)
    return first[last], last


NO_CHANGE = Delta.between(NO_ROWS, NO_ROWS)
