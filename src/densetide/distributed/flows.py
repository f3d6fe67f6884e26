"""Rows on their way to the partitions."""

from collections.abc import Iterator
from typing import NamedTuple

from densetide.distributed.catalog import PARTITION_ROWS
from densetide.distributed.folder import Ref, Writer
from densetide.distributed.records import Records
from densetide.distributed.tiling import Sample


class Flow(NamedTuple):
    """Rows to add, or to remove."""

    file: Ref | None
    rows: int
    sample: Sample  # of their coordinates

    @classmethod
    def of(cls, writer: Writer, rows: Records) -> "Flow":
        file = writer.save("change", rows.state(), lasting=False) if len(rows) else None
        return cls(file, len(rows), Sample.of(rows["coordinates"]))


def in_loads(flows: list[Flow]) -> Iterator[list[Ref]]:
    """A small change is in many small files; one task takes several."""
    files: list[Ref] = []
    rows = 0
    for flow in flows:
        if files and rows + flow.rows > PARTITION_ROWS:
            yield files
            files, rows = [], 0
        if flow.file:
            files.append(flow.file)
            rows += flow.rows
    if files:
        yield files
