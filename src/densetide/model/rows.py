"""Rows as a model stores them: their values, and where each stands."""

from dataclasses import dataclass, replace

import numpy as np
import pyarrow as pa

from densetide.core.id_index import contains, rows_among
from densetide.core.ids import Ids
from densetide.core.state import State
from densetide.core.table import to_arrow_array
from densetide.exact.batch import Batch
from densetide.exact.store import NOTHING

#: The labels of rows that are in the table, but not clustered.
BLANK, WAITING = -3, -4  # it has an empty coordinate; it is dated far ahead of the others


@dataclass(frozen=True)
class StoredRows:
    values: Batch
    serials: np.ndarray  # they rise with arrival, and a corrected row arrives anew
    labels: np.ndarray
    is_core: np.ndarray

    @classmethod
    def unclustered(cls, values: Batch, label: int) -> "StoredRows":
        count = len(values)
        return cls(values, np.zeros(count, np.int64), np.full(count, label), np.zeros(count, bool))

    @classmethod
    def from_state(cls, state: State, prefix: str) -> "StoredRows":
        values = Batch.from_state(state, prefix, is_timed=f"{prefix}times" in state.arrays)
        serials, labels = (
            state.array(prefix + name, np.int64, len(values)) for name in ("serials", "labels")
        )
        return cls(values, serials, labels, state.array(f"{prefix}is_core", np.bool_, len(values)))

    def arrays(self, prefix: str) -> dict[str, np.ndarray]:
        numbers = {"serials": self.serials, "labels": self.labels}
        columns = {prefix + name: column.astype(np.int64) for name, column in numbers.items()}
        return self.values.arrays(prefix) | columns | {f"{prefix}is_core": self.is_core}

    def __len__(self) -> int:
        return len(self.values)

    @property
    def ids(self) -> Ids:
        return self.values.ids

    def take(self, rows: np.ndarray) -> "StoredRows":
        return StoredRows(self.values.take(rows), self.serials[rows], self.labels[rows], self.is_core[rows])

    def where(self, kept: np.ndarray) -> "StoredRows":
        return self if kept.all() else self.take(np.flatnonzero(kept))

    def among(self, ids: Ids) -> "StoredRows":
        return self.take(rows_among(self.ids, ids))

    def without(self, ids: Ids) -> "StoredRows":
        return self.where(~contains(ids, self.ids)) if len(ids) and len(self) else self

    def followed_by(self, other: "StoredRows") -> "StoredRows":
        if not (len(self) and len(other)):
            return other if len(other) else self
        pairs = (self.serials, other.serials), (self.labels, other.labels), (self.is_core, other.is_core)
        return StoredRows(self.values.followed_by(other.values), *map(np.concatenate, pairs))

    def oldest_first(self) -> "StoredRows":
        is_sorted = (self.serials[1:] >= self.serials[:-1]).all()
        return self if is_sorted else self.take(np.argsort(self.serials))

    def clustered(self) -> "StoredRows":
        return self.where(self.labels > BLANK)

    def with_times(self, times: np.ndarray | None) -> "StoredRows":
        return replace(self, values=replace(self.values, times=times))

    def label_table(self) -> pa.Table:
        """``id, cluster, is_core``, oldest first. Rows with an empty coordinate come last, with an empty cluster."""
        keys = self.serials + np.where(self.labels <= BLANK, 2**62, 0)
        if (keys[1:] >= keys[:-1]).all() and not (self.labels == WAITING).any():
            return label_table(self.ids, self.labels, self.is_core)
        order = np.argsort(keys)
        order = order[self.labels[order] != WAITING]
        return label_table(self.ids.take(order), self.labels[order], self.is_core[order])


NO_ROWS = StoredRows.unclustered(NOTHING.rows, BLANK)


def label_table(ids: Ids, labels: np.ndarray, is_core: np.ndarray) -> pa.Table:
    clusters = to_arrow_array(labels.astype(np.int64, copy=False))
    if (is_blank := labels == BLANK).any():
        valid = to_arrow_array(~is_blank).buffers()[1]
        clusters = pa.Array.from_buffers(pa.int64(), len(labels), [valid, clusters.buffers()[1]])
    return pa.Table.from_arrays(
        [ids.to_arrow(), clusters, to_arrow_array(is_core)], ["id", "cluster", "is_core"]
    )
