"""The Python front, for Dask DataFrames."""

import os
from collections.abc import Sequence
from dataclasses import KW_ONLY, dataclass
from typing import Any

from densetide.core.errors import import_extra
from densetide.core.ids import read_ids
from densetide.distributed.balancing import check_sizes
from densetide.distributed.inputs import list_files
from densetide.distributed.intake import Change
from densetide.distributed.job import refresh_folder
from densetide.distributed.opening import open_folder
from densetide.distributed.outputs import FolderOutputs, Part, label_parts
from densetide.distributed.table import PartitionedTable
from densetide.jobs.refresh import Guards
from densetide.jobs.summary import Info, Summary, info_of
from densetide.model.options import ModelOptions, RowOptions
from densetide.model.rows import NO_ROWS
from densetide.model.settings import Settings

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
    keep_runs
        How many runs back the rows can be exported, or gone back to. 30, unless given.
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
    keep_runs: int | None = None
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
        events: Location | None = None,
        clusters: Location | None = None,
    ) -> Summary:
        """Insert, correct and delete rows in one atomic batch; return what ``refresh --json`` prints.

        ``rows`` is a Dask or pandas DataFrame, or the location of Parquet files. ``delete`` is one of
        those, or a Dask Series or a sequence of ids. The rest are the options of ``densetide refresh``.
        """
        if snapshot and (op or delete is not None or rows is None):
            raise ValueError(
                "a snapshot is the whole table, so it needs rows, and takes neither op nor delete"
            )
        columns = self.columns if isinstance(self.columns, str | None) else ",".join(self.columns)
        given = RowOptions(self.id, columns, metric=self.metric, scale=self.scale, weight=self.weight, op=op)
        options = ModelOptions(self.eps, self.min_samples, keep_runs=self.keep_runs)
        paths = (labels, changes, events, clusters)
        state, outputs = (
            os.fspath(self.state),
            FolderOutputs(*(os.fspath(path) if path else None for path in paths)),
        )
        check_sizes(self.partitions, self.partition_rows)
        outputs.check(
            state, [os.fspath(each) for each in (rows, delete) if isinstance(each, str | os.PathLike)]
        )

        def change(settings: Settings) -> Change:
            gone = _to_delete(delete, settings.layout.id)
            return Change(_source(rows), gone, snapshot, op is not None, self.partitions, self.partition_rows)

        return refresh_folder(
            change, state, given, options, outputs, Guards(allow_purge, dry_run), self.scheduler
        )

    def sync(self, rows: Any, **options: Any) -> Summary:
        """The model becomes exactly this table."""
        return self.update(rows, snapshot=True, **options)

    def assignments(self) -> Any:
        """A lazy Dask DataFrame of ``id, cluster, is_core``. Compute it before the next update."""
        with open_folder(self.state) as model:
            table = model.table
        assert isinstance(table, PartitionedTable)
        kinds = {"id": "string" if table.has_text_ids else "int64", "cluster": "Int64", "is_core": "bool"}
        meta = import_extra("pandas", "dask").DataFrame(columns=list(kinds)).astype(kinds)
        parts = label_parts(table) or [NO_ROWS.label_table]
        return import_extra("dask.dataframe", "dask").from_map(_to_frame, parts, args=[kinds], meta=meta)

    def info(self) -> Info:
        """The counts and the settings. This needs no cluster."""
        with open_folder(self.state) as model:
            return info_of(model)


def _to_delete(delete: Any, id: str | None) -> Any:
    if isinstance(delete, import_extra("dask.dataframe", "dask").Series):
        return delete.to_frame(id)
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
