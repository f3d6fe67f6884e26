"""The table's description: the tiling, the live files, and a few numbers for each cluster."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

import numpy as np

from densetide.core.state import State, sound_state
from densetide.distributed.folder import Ref
from densetide.distributed.tiling import Tiling
from densetide.model.head import Census

ENGINE = "partitioned"
PARTITION_ROWS = 1_000_000

_NONE = np.empty(0, np.int64)
_NO_LINKS = np.empty((0, 3), np.int64)
_ARRAYS = ("sizes", "cores", "anchors", "links", "ids")


class Partition(NamedTuple):
    """A *fragment* is a cluster as one partition's engine sees it. The arrays have an entry for each."""

    engine: Ref | None = None
    seam: Ref | None = None  # the core rows that other partitions hold too
    rows: int = 0  # those that it owns
    halo: int = 0
    sizes: np.ndarray = _NONE  # in rows that it owns
    cores: np.ndarray = _NONE
    anchors: np.ndarray = _NONE  # the least core coordinates
    links: np.ndarray = _NO_LINKS  # lines of: a fragment, another partition, a fragment there
    ids: np.ndarray = _NONE  # the lasting id of the whole cluster

    def label(self, fragments: np.ndarray) -> np.ndarray:
        return np.append(self.ids, -1)[fragments]


class Bucket(NamedTuple):
    """A share of the directory, which finds a row's coordinates from its id."""

    base: Ref | None = None
    recent: Ref | None = None  # what has changed since the base was written
    base_rows: int = 0
    top: int | None = None  # the largest id in the base, if all are integers
    blank: int = 0  # rows with an empty coordinate
    stale_since: int | None = None  # the first run to delete or correct a row that these files still have


@dataclass(frozen=True)
class Catalog:
    tiling: Tiling = field(default_factory=lambda: Tiling(0))
    partitions: tuple[Partition, ...] = (Partition(),)
    buckets: tuple[Bucket, ...] = (Bucket(),)
    partition_rows: int = PARTITION_ROWS
    text_ids: bool = False

    @property
    def rows(self) -> int:
        return sum(partition.rows for partition in self.partitions)

    @property
    def blank(self) -> int:
        return sum(bucket.blank for bucket in self.buckets)

    def census(self, earlier: Census, batch: int) -> Census:
        """The clusters that an earlier census lacks were born in this batch."""
        ids, which = np.unique(np.concatenate([each.ids for each in self.partitions]), return_inverse=True)
        sizes = np.bincount(which, np.concatenate([each.sizes for each in self.partitions]), len(ids))
        born = np.full(len(ids), batch)
        born[np.isin(ids, earlier.ids)] = earlier.born[np.isin(earlier.ids, ids)]
        return Census(ids, sizes.astype(np.int64), born, self.rows - int(sizes.sum()), self.blank)

    def files(self) -> set[str]:
        refs = [ref for each in (*self.partitions, *self.buckets) for ref in each[:2]]
        return {ref.name for ref in refs if isinstance(ref, Ref)}

    def state(self) -> State:
        facts = vars(self) | {
            "tiling": [self.tiling.axes, self.tiling.cuts],
            "partitions": [partition[:4] for partition in self.partitions],
        }
        arrays = {
            f"{number}.{name}": getattr(partition, name)
            for number, partition in enumerate(self.partitions)
            for name in _ARRAYS
        }
        return State(ENGINE, facts, arrays)

    @classmethod
    def from_state(cls, state: State) -> "Catalog":
        facts, arrays = state.facts, state.arrays
        with sound_state(state, ENGINE):
            return cls(
                Tiling(facts["tiling"][0], tuple(map(tuple, facts["tiling"][1]))),
                tuple(
                    Partition(*_with_refs(head), *(arrays[f"{number}.{name}"] for name in _ARRAYS))
                    for number, head in enumerate(facts["partitions"])
                ),
                tuple(Bucket(*_with_refs(bucket)) for bucket in facts["buckets"]),
                facts["partition_rows"],
                facts["text_ids"],
            )


def _with_refs(values: list[Any]) -> list[Any]:
    return [Ref(*value) if isinstance(value, list) else value for value in values]
