"""Exact incremental DBSCAN in partitions, on Dask. ``table`` reads as the algorithm."""

from densetide.core.errors import import_extra

import_extra("fsspec", "dask")

from densetide.distributed.model import PartitionedDBSCAN  # noqa: E402

__all__ = ["PartitionedDBSCAN"]
