"""The manifest: the settings, the tiling, the live files, and a few numbers for each cluster."""

from dataclasses import dataclass, field, replace
from typing import Any, NamedTuple

import numpy as np

from densetide.core.state import State
from densetide.distributed.folder import Folder, Ref, manifest_name
from densetide.distributed.tiling import Tiling

ENGINE = "partitioned"
FORMAT = 1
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


@dataclass(frozen=True)
class Manifest:
    generation: int = 0
    table: State | None = None  # a one-machine state with no rows: it keeps the settings
    tiling: Tiling = field(default_factory=lambda: Tiling(0))
    partitions: tuple[Partition, ...] = (Partition(),)
    buckets: tuple[Bucket, ...] = (Bucket(),)
    partition_rows: int = PARTITION_ROWS
    batches: int = 0
    next_cluster: int = 0
    text_ids: bool = False

    @property
    def rows(self) -> int:
        return sum(partition.rows for partition in self.partitions)

    @property
    def blank(self) -> int:
        return sum(bucket.blank for bucket in self.buckets)

    def clusters(self) -> tuple[np.ndarray, np.ndarray]:
        """The id and the size of each cluster, by id."""
        ids, which = np.unique(np.concatenate([each.ids for each in self.partitions]), return_inverse=True)
        sizes = np.bincount(which, np.concatenate([each.sizes for each in self.partitions]), len(ids))
        return ids, sizes.astype(np.int64)

    def files(self) -> set[str]:
        refs = [ref for each in (*self.partitions, *self.buckets) for ref in each[:2]]
        return {manifest_name(self.generation)} | {ref.name for ref in refs if isinstance(ref, Ref)}

    def facts(self) -> dict[str, Any]:
        sizes = self.clusters()[1]
        return {
            "rows": self.rows,
            "clusters": len(sizes),
            "noise": self.rows - int(sizes.sum()),
            "largest": int(sizes.max(initial=0)),
            "unclustered": self.blank,
            "batches": self.batches,
            "partitions": len(self.partitions),
            "halo_rows": sum(partition.halo for partition in self.partitions),
        }

    def state(self) -> State:
        assert self.table is not None
        facts = vars(self) | {
            "format": FORMAT,
            "table": [self.table.engine, self.table.facts],
            "tiling": [self.tiling.axes, self.tiling.cuts],
            "partitions": [partition[:4] for partition in self.partitions],
        }
        arrays = {f"table.{name}": array for name, array in self.table.arrays.items()}
        for number, partition in enumerate(self.partitions):
            arrays |= {f"{number}.{name}": getattr(partition, name) for name in _ARRAYS}
        return State(ENGINE, facts, arrays)


def read_manifest(folder: Folder) -> Manifest:
    """The latest one, or an empty one if nothing was ever committed."""
    if not (generation := folder.latest()):
        return Manifest()
    try:
        state = folder.load(Ref(manifest_name(generation)))
    except ValueError:
        if folder.latest() == generation:
            raise
        return read_manifest(folder)  # a refresh has just replaced it
    facts, arrays = dict(state.facts), state.arrays
    if state.engine != ENGINE or facts.pop("format") != FORMAT:
        raise ValueError(f"{folder.url} has a format that this densetide does not read; upgrade it")
    table = {name.removeprefix("table."): arrays[name] for name in arrays if name.startswith("table.")}
    return replace(
        Manifest(**facts),
        table=State(facts["table"][0], facts["table"][1], table),
        tiling=Tiling(facts["tiling"][0], tuple(map(tuple, facts["tiling"][1]))),
        partitions=tuple(
            Partition(*_with_refs(head), *(arrays[f"{number}.{name}"] for name in _ARRAYS))
            for number, head in enumerate(facts["partitions"])
        ),
        buckets=tuple(Bucket(*_with_refs(bucket)) for bucket in facts["buckets"]),
    )


def existing_manifest(folder: Folder) -> Manifest:
    manifest = read_manifest(folder)
    if not manifest.generation:
        raise ValueError(f"{folder.url} holds no densetide state")
    return manifest


def _with_refs(values: list[Any]) -> list[Any]:
    return [Ref(*value) if isinstance(value, list) else value for value in values]
