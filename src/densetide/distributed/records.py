"""Rows with ids and any columns: what tasks hand to each other."""

from collections.abc import Sequence
from dataclasses import dataclass

import numpy as np

from densetide.core.id_index import rows_among
from densetide.core.ids import Ids
from densetide.core.state import State
from densetide.exact.batch import Batch
from densetide.model.requests import NO_IDS


@dataclass
class Records:
    ids: Ids
    columns: dict[str, np.ndarray]

    @classmethod
    def of_batch(cls, batch: Batch) -> "Records":
        weights = {} if batch.weights is None else {"weights": batch.weights}
        return cls(batch.ids, {"coordinates": batch.coordinates} | weights)

    @classmethod
    def of_state(cls, state: State) -> "Records":
        columns = {name: state.arrays[name] for name in state.facts["columns"]}
        return cls(Ids.from_arrays(state.arrays, "ids"), columns)

    def state(self) -> State:
        return State("records", {"columns": list(self.columns)}, self.ids.arrays("ids") | self.columns)

    def batch(self) -> Batch:
        return Batch(self["coordinates"], self.ids, self.columns.get("weights"))

    def __len__(self) -> int:
        return len(self.ids)

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def plus(self, **columns: np.ndarray) -> "Records":
        return Records(self.ids, self.columns | columns)

    def take(self, rows: np.ndarray) -> "Records":
        """The rows picked by positions, or by a mask."""
        if rows.dtype == bool:
            if rows.all():
                return self
            rows = np.flatnonzero(rows)
        columns = {name: column.take(rows, axis=0) for name, column in self.columns.items()}
        return Records(self.ids.take(rows), columns)

    def among(self, ids: Ids) -> "Records":
        return self.take(rows_among(self.ids, ids))

    def without(self, ids: Ids) -> "Records":
        if not len(ids):
            return self
        kept = np.ones(len(self), bool)
        kept[rows_among(self.ids, ids)] = False
        return self.take(kept)


def no_rows(width: int, weighted: bool) -> Records:
    return Records.of_batch(Batch(np.empty((0, width)), NO_IDS, np.empty(0) if weighted else None))


def join(parts: Sequence[Records]) -> Records:
    """The parts end to end, in the columns of the first."""
    names, parts = list(parts[0].columns), [part for part in parts if len(part)] or parts[:1]
    if len(parts) == 1:
        return Records(parts[0].ids, {name: parts[0][name] for name in names})
    ids = Ids.joined([part.ids for part in parts])
    return Records(ids, {name: np.concatenate([part[name] for part in parts]) for name in names})


def group(keys: np.ndarray) -> dict[int, np.ndarray]:
    """The rows that have each key, in order. Keys are small and not negative."""
    counts = np.bincount(keys)
    narrow = keys.astype(np.min_scalar_type(len(counts)))  # such keys sort by radix
    order = np.argsort(narrow, kind="stable")
    return {key: rows for key, rows in enumerate(np.split(order, np.cumsum(counts)[:-1])) if len(rows)}
