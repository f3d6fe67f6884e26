"""The client's side of steps 1 and 2: from the input to the net change, by id."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from itertools import accumulate
from typing import Any, NamedTuple

import numpy as np

from densetide.core.ids import Ids
from densetide.core.metrics import Moments
from densetide.distributed.catalog import Catalog
from densetide.distributed.flows import Flow
from densetide.distributed.folder import Ref, Writer, deliver
from densetide.distributed.inputs import File, Piece, Sent, list_pieces, read_piece, send_by_id, spill_frame
from densetide.distributed.records import Records
from densetide.distributed.resolving import Intake, Resolved, resolve
from densetide.distributed.workers import Workers
from densetide.exact.batch import Batch
from densetide.exact.changes import Counts
from densetide.io import Layout
from densetide.io.header import fold
from densetide.model.head import Head
from densetide.model.settings import Settings

#: Parquet files, or a Dask DataFrame.
Source = Any


@dataclass(frozen=True)
class Change:
    """What a source asks of a table in partitions."""

    rows: Source | Batch = ()
    delete: Source | Ids = ()
    snapshot: bool = False
    op_is_given: bool = False  # rather than remembered
    partitions: int | None = None  # the least, for a first load
    partition_rows: int | None = None


class Received(NamedTuple):
    catalog: Catalog  # with the new directory, but the old partitions
    counts: Counts
    added: list[Flow]
    removed: list[Flow]
    deltas: list[Ref]  # of the blank rows that come or go, which no partition sees
    moments: list[Moments]  # if these rows fix the scale
    digest: str


def take_in(
    workers: Workers, writer: Writer, old: Catalog, head: Head, nothing: Records, change: Change
) -> Received:
    settings, layout = head.settings, head.settings.layout
    if isinstance(change.rows, Batch):
        pieces, buckets = [], _count_buckets(old, len(change.rows))
        sent = [send_by_id(writer, _as_input(change.rows, nothing), buckets)]
    else:
        layout = replace(layout, op=None) if change.snapshot else layout
        pieces = _pieces(workers, writer, change.rows, layout, not change.op_is_given)
        buckets = _count_buckets(old, sum(piece.rows for piece in pieces))
        sent = _read(workers, writer, pieces, settings, buckets)
    if isinstance(change.delete, Ids):
        listed = [send_by_id(writer, Records(change.delete, {}), buckets)]
    else:
        lists = _pieces(workers, writer, change.delete, Layout((), layout.id), False)
        listed = _read(workers, writer, lists, settings, buckets)

    intake = Intake(
        writer,
        nothing,
        head.run + 1,
        [(first, piece.file.name) for piece, first in _with_places(pieces) if not piece.start],
        any(piece.layout.op for piece in pieces),
        change.snapshot,
        buckets,
        buckets > len(old.buckets),
        bool(settings.scale) and settings.clustering.space.shift is None and not old.rows,
    )
    rows, ids = (deliver(each.bundle for each in kind) for kind in (sent, listed))
    calls = [
        (intake, number, old.buckets[number % len(old.buckets)], rows.get(number, []), ids.get(number, []))
        for number in range(buckets)
    ]
    resolved = workers.map("finding ids", resolve, calls)
    writer.discard("input")
    return _received(old, resolved, _digest(change.snapshot, sent, listed))


def _received(old: Catalog, resolved: list[Resolved], digest: str) -> Received:
    text_ids = old.text_ids or any(each.text_ids for each in resolved)
    return Received(
        replace(old, buckets=tuple(each.bucket for each in resolved), text_ids=text_ids),
        Counts(*map(sum, zip(*(each.counts for each in resolved), strict=True))),
        [each.added for each in resolved],
        [each.removed for each in resolved],
        [each.delta for each in resolved if each.delta],
        [each.moments for each in resolved if each.moments],
        digest,
    )


def _digest(snapshot: bool, sent: list[Sent], listed: list[Sent]) -> str:
    rows, ids = ("".join(each.checksums for each in kind) for kind in (sent, listed))
    return hashlib.sha256(f"{snapshot} {rows} {ids}".encode()).hexdigest()[:32]


def _as_input(rows: Batch, nothing: Records) -> Records:
    weights = rows.weights_or_ones() if "weights" in nothing.columns else None
    return Records.of_batch(replace(rows, weights=weights)).plus(place=np.arange(len(rows)))


def _with_places(pieces: list[Piece]) -> list[tuple[Piece, int]]:
    """The place of each piece's first row in the whole input."""
    return list(zip(pieces, accumulate((piece.rows for piece in pieces), initial=0), strict=False))


def _read(
    workers: Workers, writer: Writer, pieces: list[Piece], settings: Settings, buckets: int
) -> list[Sent]:
    dialect, space = settings.reading.dialect, settings.clustering.space
    calls = [(writer, piece, first, dialect, space, buckets) for piece, first in _with_places(pieces)]
    return [each for sent in workers.map("reading", read_piece, calls) for each in sent]


def _count_buckets(old: Catalog, sent: int) -> int:
    """Enough that neither the table nor the input gives one more rows than a partition may own."""
    buckets = len(old.buckets)
    while buckets * old.partition_rows < max(old.rows + old.blank, sent):
        buckets *= 2
    return buckets


def _pieces(
    workers: Workers, writer: Writer, source: Source, layout: Layout, op_is_optional: bool
) -> list[Piece]:
    files = source if isinstance(source, Sequence) else _spill(workers, writer, source, layout)
    listed = workers.map("listing", list_pieces, [(file, layout, op_is_optional) for file in files])
    return [piece for pieces in listed for piece in pieces]


def _spill(workers: Workers, writer: Writer, frame: Any, layout: Layout) -> list[File]:
    from dask import delayed

    wanted = set(map(fold, layout.names))
    if isinstance(frame.index.name, str) and fold(frame.index.name) in wanted - set(
        map(fold, map(str, frame.columns))
    ):
        frame = frame.reset_index()
    frame = frame[[name for name in frame.columns if fold(str(name)) in wanted] or list(frame.columns)]
    tasks = [
        delayed(spill_frame)(delayed(writer, traverse=False), f"partition {number} of the DataFrame", part)
        for number, part in enumerate(frame.to_delayed())
    ]
    return workers.gather(workers.client.compute(tasks))
