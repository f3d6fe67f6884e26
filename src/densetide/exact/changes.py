"""What one batch did."""

from collections.abc import Callable
from dataclasses import dataclass, field
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np
import pyarrow as pa

from densetide.core.events import Events
from densetide.core.ids import Ids
from densetide.core.table import Convertible, to_arrow_array


class Counts(NamedTuple):
    inserted: int
    corrected: int
    deleted: int
    expired: int  # left the window, or arrived too old for it
    unchanged: int  # sent again with the same values
    unknown: int  # asked to be deleted, but not in the model


class Standings(NamedTuple):
    """Rows whose label or core status changed. Label -2 is not in the model."""

    ids: Ids
    before: np.ndarray
    after: np.ndarray
    is_core: np.ndarray

    def take(self, rows: np.ndarray) -> "Standings":
        return Standings(self.ids.take(rows), self.before[rows], self.after[rows], self.is_core[rows])


class Views(NamedTuple):
    """The paper's views of the added rows."""

    labels: np.ndarray
    intersects: np.ndarray


@dataclass(repr=False, eq=False)
class Changes(Convertible):
    """The outcome of a batch. As a table, it is the rows whose label changed.

    Attributes
    ----------
    ids, before, after
        Exactly the rows whose label changed. -1 is noise, and -2 is not in the model.
    events
        The clusters that were born, merged, split and died.
    counts
        How many rows were inserted, corrected, deleted, expired, unchanged and unknown.
    batch_ids, batch_labels
        The rows inserted or corrected, and their labels when clustered on their own.
    intersection_ids
        Those of them that lie within eps of a row that was already there, and stays.
    region_queries
        How many neighbourhoods were looked up in the model's tree.
    reclustered
        Whether the batch was so large that clustering afresh was the faster way.
    cluster_map
        After ``merge``: for each cluster id of the other model, its id in this one.
    """

    events: Events
    counts: Counts
    region_queries: int
    reclustered: bool
    added: Ids
    _find_standings: Callable[[], Standings]
    _find_views: Callable[[], Views]
    cluster_map: dict[int, int] = field(default_factory=dict)

    @classmethod
    def none(cls, counts: Counts, no_ids: Ids) -> "Changes":
        labels, flags = np.empty(0, np.int64), np.empty(0, np.bool_)
        return cls(
            Events(),
            counts,
            0,
            False,
            no_ids,
            lambda: Standings(no_ids, labels, labels, flags),
            lambda: Views(labels, flags),
        )

    @cached_property
    def standings(self) -> Standings:
        return self._find_standings()

    @cached_property
    def _relabelled(self) -> Standings:
        return self.standings.take(np.flatnonzero(self.standings.before != self.standings.after))

    @cached_property
    def views(self) -> Views:
        return self._find_views()

    @cached_property
    def ids(self) -> np.ndarray:
        return self._relabelled.ids.to_numpy()

    @property
    def before(self) -> np.ndarray:
        return self._relabelled.before

    @property
    def after(self) -> np.ndarray:
        return self._relabelled.after

    @cached_property
    def batch_ids(self) -> np.ndarray:
        return self.added.to_numpy()

    @property
    def batch_labels(self) -> np.ndarray:
        return self.views.labels

    @property
    def intersection_ids(self) -> np.ndarray:
        return self.batch_ids[self.views.intersects]

    def __len__(self) -> int:
        return len(self.before)

    def __getstate__(self) -> dict[str, Any]:
        lazy = {
            "standings": self.standings,
            "views": self.views,
            "_find_standings": None,
            "_find_views": None,
        }
        return vars(self) | lazy

    def to_arrow(self) -> pa.Table:
        columns = [self._relabelled.ids.to_arrow(), to_arrow_array(self.before), to_arrow_array(self.after)]
        return pa.Table.from_arrays(columns, ["id", "before", "after"])

    def __repr__(self) -> str:
        tallies = self.counts._asdict() | self.events.counts()
        summary = ", ".join(f"{count:,} {name}" for name, count in tallies.items() if count)
        return f"Changes: {summary or 'none'}\n{super().__repr__()}"
