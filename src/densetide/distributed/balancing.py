"""Step 3: split the partitions that would grow too large, before any row reaches them."""

import math
from collections import Counter
from dataclasses import replace

import numpy as np

from densetide.distributed.catalog import PARTITION_ROWS, Catalog
from densetide.distributed.folder import Folder
from densetide.distributed.partition import Place, sample_partition
from densetide.distributed.tiling import Sample, Tiling, halo_width
from densetide.distributed.workers import Workers
from densetide.exact.settings import Settings

MAX_COLUMNS, MAX_PARTITIONS = 8, 10_000
_OVERLOAD = 4  # a partition with its halo may hold this many times the rows at which it is split


def check_columns(count: int) -> None:
    if count > MAX_COLUMNS:
        raise ValueError(
            f"Dask takes at most {MAX_COLUMNS} columns, not {count}: with more, nearly every row lies in the "
            "halo of every partition. Reduce the columns, or refresh on one machine, without --scheduler"
        )


def check_sizes(partitions: int | None, partition_rows: int | None) -> None:
    if partitions is not None and not 1 <= partitions <= MAX_PARTITIONS:
        raise ValueError(f"--partitions must be from 1 to {MAX_PARTITIONS:,}, not {partitions}")
    if partition_rows is not None and partition_rows < 2:
        raise ValueError(f"partition_rows must be at least 2, not {partition_rows}")


def balance(
    workers: Workers,
    folder: Folder,
    old: Catalog,
    settings: Settings,
    added: Sample,
    removed: Sample,
    least: int,
) -> tuple[Tiling, list[int]]:
    """The new tiling, and the old partition that each new one comes from. ``least`` is for a table of one partition."""
    tiling = replace(old.tiling, axes=added.points.shape[1])
    shares, loads = tiling.spread(added.points), np.array([each.rows for each in old.partitions], float)
    for sample, sign in ((added, 1), (removed, -1)):
        loads += sign * np.bincount(tiling.owners(sample.points), sample.amounts, len(tiling))
    pieces = {
        number: math.ceil(2 * loads[number] / old.partition_rows)  # half full, with room to grow
        for number in shares
        if loads[number] > old.partition_rows
    }
    if shares and least > 1:
        pieces[0] = max(pieces.get(0, 1), least)
    calls = {
        number: (Place(folder, tiling, number, old.partitions[number]),)
        for number in pieces
        if old.partitions[number].rows
    }
    held, sources = workers.each("sampling", sample_partition, calls), list(range(len(tiling)))
    for number, count in pieces.items():
        sample = Sample.joined([added.take(shares[number]), *([held[number]] if number in held else [])])
        tiling = tiling.split(number, sample, count)
        sources += [number] * (len(tiling) - len(sources))
    _refuse_overload(
        old, tiling, sources, halo_width(settings), Sample.joined([added, *held.values()]), removed
    )
    return tiling, sources


def _refuse_overload(
    old: Catalog, tiling: Tiling, sources: list[int], halo: float, added: Sample, removed: Sample
) -> None:
    """``added`` also stands for the rows that the split partitions held."""
    heirs, loads = Counter(sources), np.zeros(len(tiling))
    for number, partition in enumerate(old.partitions):
        loads[number] = partition.rows + partition.halo if heirs[number] == 1 else 0
    for sample, sign in ((added, 1), (removed, -1)):
        for number, rows in tiling.spread(sample.points, halo).items():
            loads[number] += sign * sample.amounts[rows].sum()
    if loads.max() > (limit := _OVERLOAD * max(old.partition_rows, PARTITION_ROWS)):
        raise ValueError(
            f"one partition would hold about {loads.max():,.0f} rows with its halo, over the limit of "
            f"{limit:,}: too many rows lie within 2 eps of it. Nothing was changed. Use a smaller eps or "
            "fewer columns, fold equal rows into --weight, or raise partition_rows in Python"
        )
