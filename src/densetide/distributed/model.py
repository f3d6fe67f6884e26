"""The Python front, for Dask DataFrames."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from densetide.core.errors import import_extra
from densetide.core.ids import read_ids
from densetide.distributed.folder import Folder
from densetide.distributed.inputs import list_files
from densetide.distributed.intake import Change, nothing_of
from densetide.distributed.job import info
from densetide.distributed.manifest import existing_manifest
from densetide.distributed.outputs import Part, label_parts
from densetide.distributed.refreshing import Options, refresh
from densetide.jobs.table import ClusteredTable, ModelOptions
from densetide.model.options import RowOptions

Location = str | os.PathLike[str]


@dataclass
class PartitionedDBSCAN:
    """Exact DBSCAN with lasting ids, for a table that is larger than memory.

    The model lives in a folder, which the command line can refresh too. The first update stores the
    settings there; after that, ``PartitionedDBSCAN(state)`` is enough.

    Parameters
    ----------
    state
        A folder or fsspec URL that this process and every worker can reach.
    eps, min_samples, metric
        As for ``IncrementalDBSCAN``.
    columns, id, weight
        The names of the coordinates (for haversine: latitude, longitude), the row id and the weight.
    scale
        "standard" or "minmax", fixed by the first rows.
    partitions
        The least number of partitions to start with.
    partition_rows
        A partition that would own more rows is split. A million, unless given.
    scheduler
        A Dask client, an address or "local". By default the current client, or else "local".
    """

    state: Location
    eps: float | str | None = None
    min_samples: int | None = None
    metric: str | None = None
    _: KW_ONLY
    columns: Sequence[str] | None = None
    id: str | None = None
    weight: str | None = None
    scale: str | None = None
    partitions: int | None = None
    partition_rows: int | None = None
    scheduler: Any = None

    def update(
        self,
        rows: Any = None,
        delete: Any = None,
        *,
        op: str | None = None,
        snapshot: bool = False,
        allow_purge: bool = False,
        dry_run: bool = False,
        labels: Location | None = None,
        changes: Location | None = None,
    ) -> dict[str, Any]:
        """Insert, correct and delete rows in one atomic batch; return what ``refresh --json`` prints.

        ``rows`` is a Dask or pandas DataFrame, or the location of Parquet files. ``delete`` is one of
        those, or a Dask Series or a sequence of ids. The rest are the options of ``densetide refresh``.
        """
        if snapshot and (op or delete is not None or rows is None):
            raise ValueError(
                "a snapshot is the whole table, so it needs rows, and takes neither op nor delete"
            )
        columns = self.columns if isinstance(self.columns, str | None) else ",".join(self.columns)
        options = Options(
            RowOptions(self.id, columns, metric=self.metric, scale=self.scale, weight=self.weight, op=op),
            ModelOptions(self.eps, self.min_samples),
            self.partitions,
            self.partition_rows,
            allow_purge,
            dry_run,
            None if labels is None else os.fspath(labels),
            None if changes is None else os.fspath(changes),
        )
        change = Change(_source(rows), self._to_delete(delete), snapshot, op is not None)
        return refresh(Folder(self.state), self.scheduler, change, options)

    def sync(self, rows: Any, **options: Any) -> dict[str, Any]:
        """The model becomes exactly this table."""
        return self.update(rows, snapshot=True, **options)

    def assignments(self) -> Any:
        """A lazy Dask DataFrame of ``id, cluster, is_core``. Compute it before the next update."""
        folder = Folder(self.state)
        manifest = existing_manifest(folder)
        nothing = nothing_of(ClusteredTable(manifest.table, RowOptions(), ModelOptions()))
        kinds = {"id": "string" if manifest.text_ids else "int64", "cluster": "Int64", "is_core": "bool"}
        meta = import_extra("pandas", "dask").DataFrame(columns=list(kinds)).astype(kinds)
        parts = label_parts(folder, manifest, nothing)
        return import_extra("dask.dataframe", "dask").from_map(_to_frame, parts, args=[kinds], meta=meta)

    def info(self) -> dict[str, Any]:
        """The counts and the settings. This needs no cluster."""
        return info(os.fspath(self.state))

    def _to_delete(self, delete: Any) -> Any:
        if isinstance(delete, import_extra("dask.dataframe", "dask").Series):
            return delete.to_frame(self.id or self.info()["settings"]["id"])
        if delete is None or isinstance(delete, str | os.PathLike) or hasattr(delete, "columns"):
            return _source(delete)
        return read_ids(delete, "delete")


def _source(rows: Any) -> Any:
    frames = import_extra("dask.dataframe", "dask")
    if rows is None:
        return ()
    if isinstance(rows, str | os.PathLike):
        return list_files(os.fspath(rows))
    if isinstance(rows, import_extra("pandas", "dask").DataFrame):
        return frames.from_pandas(rows, npartitions=1, sort=False)
    if not isinstance(rows, frames.DataFrame):
        raise TypeError(f"give a Dask or pandas DataFrame, or a path to Parquet, not {type(rows).__name__}")
    return rows


def _to_frame(part: Part, kinds: dict[str, str]) -> Any:
    return part().to_pandas().astype(kinds)
