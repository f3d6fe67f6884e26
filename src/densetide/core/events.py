"""What happened to the clusters."""

import heapq
from typing import NamedTuple

import numpy as np
import pyarrow as pa

from densetide.core.table import Convertible, to_arrow_array

KINDS = ("born", "died", "merged", "split")
_KIND_NAMES = pa.Array.from_buffers(  # as ``pa.array`` would make it, without importing pandas
    pa.string(),
    len(KINDS),
    [
        None,
        pa.py_buffer(np.cumsum([0, *map(len, KINDS)], dtype=np.int32)),
        pa.py_buffer("".join(KINDS).encode()),
    ],
)


class Event(NamedTuple):
    """``others`` joined ``cluster`` (merged) or broke off it (split).

    ``size`` is the cluster's number of rows (for a stream, its weight) afterwards, or before it died.
    """

    kind: str
    cluster: int
    others: tuple[int, ...]
    size: float


class Events(Convertible, list[Event]):
    """A list of events that is also a table."""

    def counts(self) -> dict[str, int]:
        kinds = [event.kind for event in self]
        return {kind: kinds.count(kind) for kind in KINDS}

    def largest(self, count: int) -> list[Event]:
        return heapq.nlargest(count, self, key=lambda event: event.size)

    def arrays(self) -> dict[str, np.ndarray]:
        return {
            "event_kinds": np.array([KINDS.index(event.kind) for event in self], np.int64),
            "event_clusters": np.array([event.cluster for event in self], np.int64),
            "event_others": np.array([other for event in self for other in event.others], np.int64),
            "event_ends": np.cumsum([0, *(len(event.others) for event in self)]),
            "event_sizes": np.array([event.size for event in self] or np.empty(0, np.int64)),
        }

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray]) -> "Events":
        kinds, clusters, others, ends, sizes = (arrays[name].tolist() for name in cls().arrays())
        spans = zip(kinds, clusters, ends, ends[1:], sizes, strict=False)
        return cls(
            Event(KINDS[kind], cluster, tuple(others[a:b]), size) for kind, cluster, a, b, size in spans
        )

    def to_arrow(self) -> pa.Table:
        kinds, clusters, others, ends, sizes = map(to_arrow_array, self.arrays().values())
        columns = [_KIND_NAMES.take(kinds), clusters, pa.ListArray.from_arrays(ends, others), sizes]
        return pa.Table.from_arrays(columns, Event._fields)
