"""The client's side of steps 1 and 2: from the input to the net change, by id."""

from collections.abc import Sequence
from dataclasses import dataclass
from itertools import accumulate
from typing import Any

from densetide.core.ids import Ids
from densetide.distributed.folder import Run, deliver
from densetide.distributed.inputs import File, Piece, list_pieces, read_piece, send_by_id, spill_frame
from densetide.distributed.manifest import Manifest
from densetide.distributed.records import Records, no_rows
from densetide.distributed.resolving import Intake, Resolved, resolve
from densetide.distributed.workers import Workers
from densetide.io import Layout
from densetide.io.header import fold
from densetide.jobs.table import ClusteredTable

#: Parquet files, or a Dask DataFrame.
Source = Any


@dataclass(frozen=True)
class Change:
    rows: Source = ()
    delete: Source | Ids = ()
    snapshot: bool = False
    op_is_given: bool = False  # rather than remembered


def nothing_of(table: ClusteredTable) -> Records:
    return no_rows(len(table.layout.columns), table.layout.weight is not None)


def take_in(
    workers: Workers, run: Run, old: Manifest, table: ClusteredTable, change: Change
) -> list[Resolved]:
    layout, space = table.layout, table.engine.settings.space
    if change.snapshot:
        layout = Layout(layout.columns, layout.id, layout.weight)
    pieces = _pieces(workers, run, change.rows, layout, not change.op_is_given)
    firsts = list(accumulate((piece.rows for piece in pieces), initial=0))
    buckets = _count_buckets(old, firsts[-1])

    def read(pieces: Sequence[Piece], firsts: Sequence[int]) -> Any:
        calls = [(run, *pair, table.dialect, space, buckets) for pair in zip(pieces, firsts, strict=False)]
        return deliver(bundle for bundles in workers.map("reading", read_piece, calls) for bundle in bundles)

    sent = read(pieces, firsts)
    if isinstance(change.delete, Ids):
        listed = deliver([send_by_id(run, Records(change.delete, {}), buckets)])
    else:
        lists = _pieces(workers, run, change.delete, Layout((), layout.id), False)
        listed = read(lists, [0] * len(lists))
    intake = Intake(
        run,
        nothing_of(table),
        [(first, piece.file.name) for first, piece in zip(firsts, pieces, strict=False) if not piece.start],
        any(piece.layout.op for piece in pieces),
        change.snapshot,
        buckets,
        buckets > len(old.buckets),
        bool(table.notes.get("scale")) and not old.batches,
    )
    calls = [
        (intake, number, old.buckets[number % len(old.buckets)], sent.get(number, []), listed.get(number, []))
        for number in range(buckets)
    ]
    resolved = workers.map("finding ids", resolve, calls)
    run.discard("input")
    return resolved


def _count_buckets(old: Manifest, sent: int) -> int:
    """Enough that neither the table nor the input gives one more rows than a partition may own."""
    buckets = len(old.buckets)
    while buckets * old.partition_rows < max(old.rows + old.blank, sent):
        buckets *= 2
    return buckets


def _pieces(workers: Workers, run: Run, source: Source, layout: Layout, op_is_optional: bool) -> list[Piece]:
    files = source if isinstance(source, Sequence) else _spill(workers, run, source, layout)
    listed = workers.map("listing", list_pieces, [(file, layout, op_is_optional) for file in files])
    return [piece for pieces in listed for piece in pieces]


def _spill(workers: Workers, run: Run, frame: Any, layout: Layout) -> list[File]:
    from dask import delayed

    wanted = set(map(fold, layout.names))
    if isinstance(frame.index.name, str) and fold(frame.index.name) in wanted - set(
        map(fold, map(str, frame.columns))
    ):
        frame = frame.reset_index()
    frame = frame[[name for name in frame.columns if fold(str(name)) in wanted] or list(frame.columns)]
    tasks = [
        delayed(spill_frame)(delayed(run, traverse=False), f"partition {number} of the DataFrame", part)
        for number, part in enumerate(frame.to_delayed())
    ]
    return workers.gather(workers.client.compute(tasks))
