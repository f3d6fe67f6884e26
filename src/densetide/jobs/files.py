"""Files as the source of a refresh."""

import zlib
from collections.abc import Sequence
from dataclasses import dataclass, replace

import numpy as np

from densetide.core.ids import Ids
from densetide.core.ids import read_ids as as_ids
from densetide.io import Dialect, Layout, Rows, read_ids, read_rows
from densetide.io.header import MissingColumnsError
from densetide.io.rows import join_rows
from densetide.model.applied import Fingerprint, bare_fingerprints, rows_not_applied
from densetide.model.cutoff import refuse_cut_off
from densetide.model.model import Model
from densetide.model.requests import NO_IDS, Request
from densetide.model.rows import StoredRows
from densetide.model.runs import in_force
from densetide.model.whole import WholeTable

_STARTS_TRIED = 8


@dataclass(frozen=True)
class Files:
    inputs: Sequence[str]
    delete: str | None = None
    snapshot: bool = False
    op_is_given: bool = False  # rather than remembered
    may_lack_rows: bool = False  # a snapshot that lacks its last rows is not taken to be cut off

    def check(self) -> None:
        if not (self.inputs or self.delete):
            raise ValueError("give at least one input file, or --delete FILE")
        if self.snapshot and (self.op_is_given or self.delete):
            raise ValueError(
                "--snapshot says that the input is the whole table, so it cannot go with --op or --delete"
            )

    def __call__(self, model: Model) -> Request:
        reading, layout, table = model.settings.reading, model.settings.layout, model.table
        assert isinstance(table, WholeTable)
        if layout.id is None and (self.snapshot or layout.op):
            raise ValueError("--snapshot and --op need --id, to tell which rows are the same as before")
        delete = as_ids(read_ids(self.delete, layout.id or "id", reading.dialect)) if self.delete else NO_IDS
        if layout.id is None:
            return self._new_rows(model, table, delete)
        rows = self._read_by_id(layout, reading.dialect)
        if len(rows):  # some writers never end their last line, and then it is no sign
            refuse_cut_off(table, rows, self.snapshot and not reading.unended and not self.may_lack_rows)
            model.adopt(replace(model.settings, reading=replace(reading, unended=bool(rows.unended))))
        ids = as_ids(rows.ids)
        columns = ids.keys, rows.coordinates, rows.weights, rows.times, rows.ops, delete.keys
        return Request(rows, delete, self.snapshot, f"{len(rows)} {self.snapshot:d} {checksums(columns)}")

    def _read_by_id(self, layout: Layout, dialect: Dialect) -> Rows:
        """A remembered ``--op`` column is obeyed where a file has it, so that its deletes never count as rows."""
        plain, remembered = replace(layout, op=None), layout.op and not self.op_is_given
        if self.snapshot or not remembered or not self.inputs:
            return read_rows(self.inputs, plain if self.snapshot else layout, dialect)
        parts = []
        for path in self.inputs:
            try:
                parts.append(read_rows([path], layout, dialect))
            except MissingColumnsError as error:
                if error.missing != [layout.op] or path == "-":
                    raise
                parts.append(read_rows([path], plain, dialect))
        if any(part.ops is not None for part in parts):
            parts = [
                replace(part, ops=np.zeros(len(part), bool)) if part.ops is None else part for part in parts
            ]
        return join_rows(parts)

    def _new_rows(self, model: Model, table: WholeTable, delete: Ids) -> Request:
        """For a table without ids: the rows that no earlier input had."""
        layout, dialect = model.settings.layout, model.settings.reading.dialect
        earlier = [each for entry in in_force(model.log()) for each in entry.inputs]
        applied, bare = (
            [each for each in earlier if each.rows],
            [each.digest for each in earlier if not each.rows],
        )
        parts, new, digests, skipped = [read_rows([], layout)], list[Fingerprint](), [], []
        for path in self.inputs:
            if not len(rows := read_rows([path], layout, dialect)):
                continue
            lengths = _likely_lengths(table.rows, rows, model.head.counters.next_row) if bare else []
            fresh = rows_not_applied(rows, applied + new + bare_fingerprints(bare, rows, lengths), path)
            digests.append((fingerprint := Fingerprint.of(rows)).digest)
            if len(fresh):
                new.append(fingerprint)
                parts.append(fresh)
            else:
                skipped.append(path)
        digest = checksums([np.frombuffer("".join(digests).encode(), np.uint8), delete.keys])
        return Request(join_rows(parts), delete, False, digest, tuple(new), skipped)


def checksums(columns: Sequence[np.ndarray | None]) -> str:
    """Two quick ones for each column, as a match by chance would leave a night's input unapplied."""
    raw = [np.ascontiguousarray(each).reshape(-1).view(np.uint8).data for each in columns if each is not None]
    return "".join(f"{zlib.crc32(each):08x}{zlib.adler32(each):08x}" for each in raw if len(each))


def _likely_lengths(held: StoredRows, rows: Rows, numbered: int) -> list[int]:
    """How long an input may have been when it was applied: as now, or as far as the model's rows agree with it."""
    lengths, values = [len(rows), numbered], held.oldest_first().values
    starts = (
        np.flatnonzero((values.coordinates == rows.coordinates[0]).all(axis=1)).tolist() if len(held) else []
    )
    for start in starts[-_STARTS_TRIED:]:
        theirs = values.coordinates[start : start + len(rows)]
        differs = (theirs != rows.coordinates[: len(theirs)]).any(axis=1)
        lengths += [int(np.append(differs, True).argmax()), numbered - int(values.ids.keys[start])]
    return lengths
