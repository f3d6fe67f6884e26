"""Refresh a state file from input files."""

from collections.abc import Sequence
from dataclasses import astuple, dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from densetide.core.files import locked
from densetide.core.ids import read_ids as as_ids
from densetide.core.state import load_state, save_state
from densetide.io import Rows, read_ids, read_rows, write_table
from densetide.io.header import MissingColumnsError
from densetide.io.rows import join_rows
from densetide.jobs.applied import Fingerprint, bare_fingerprints, rows_not_applied
from densetide.jobs.cutoff import refuse_cut_off
from densetide.jobs.options import RowOptions
from densetide.jobs.outputs import check_paths, write_report
from densetide.jobs.requests import NO_IDS
from densetide.jobs.summary import refresh_facts
from densetide.jobs.table import ClusteredTable, ModelOptions
from densetide.runtime.threads import announce

_STARTS_TRIED = 8


@dataclass(frozen=True)
class Refresh:
    inputs: Sequence[str]
    state: str
    rows: RowOptions
    model: ModelOptions
    snapshot: bool = False
    delete: str | None = None
    allow_purge: bool = False
    dry_run: bool = False
    labels: str | None = None
    changes: str | None = None
    report: str | None = None

    @property
    def outputs(self) -> list[str]:
        return [path for path in (self.labels, self.changes, self.report) if path]

    def check(self) -> None:
        if not (self.inputs or self.delete):
            raise ValueError("give at least one input file, or --delete FILE")
        if self.snapshot and (self.rows.op or self.delete):
            raise ValueError(
                "--snapshot says that the input is the whole table, so it cannot go with --op or --delete"
            )
        check_paths(self.state, [*self.inputs, self.delete], [self.labels, self.changes], self.report)


def refresh(job: Refresh) -> dict[str, Any]:
    """Returns the facts of the run. The state is written last: if an output fails, a rerun yields it again."""
    job.check()
    with locked(job.state):
        announce("loading the state")
        table = ClusteredTable(
            load_state(job.state) if Path(job.state).exists() else None, job.rows, job.model
        )
        if table.layout.id is None and (job.snapshot or table.layout.op):
            raise ValueError("--snapshot and --op need --id, to tell which rows are the same as before")
        announce("reading")
        rows, skipped = (
            _read_new_rows(table, job) if table.layout.id is None else (_read_by_id(table, job), [])
        )
        delete = (
            as_ids(read_ids(job.delete, table.layout.id or "id", table.dialect)) if job.delete else NO_IDS
        )
        if table.layout.id is not None and len(rows):
            is_unusual = not table.notes.get("unended")  # some writers never end their last line
            refuse_cut_off(table.engine, rows, job.snapshot and is_unusual and not job.allow_purge)
            table.notes["unended"] = bool(rows.unended)
        announce("clustering")
        changes = table.apply(rows, snapshot=job.snapshot, delete=delete, allow_purge=job.allow_purge)
        announce("writing")
        if job.labels:
            write_table(table.labels(), job.labels)
        if job.changes:
            write_table(changes.to_arrow(), job.changes)
        if job.report:
            write_report(table.engine, job.report, changes)
        facts = refresh_facts(table, changes, job.dry_run) | {"skipped": skipped, "outputs": job.outputs}
        if not job.dry_run:
            save_state(table.state(), job.state)
        return facts


def _read_by_id(table: ClusteredTable, job: Refresh) -> Rows:
    """A remembered ``--op`` column is obeyed where a file has it, so that its deletes never count as rows."""
    plain, remembered = replace(table.layout, op=None), table.layout.op and not job.rows.op
    if job.snapshot or not remembered or not job.inputs:
        return read_rows(job.inputs, plain if job.snapshot else table.layout, table.dialect)
    parts = []
    for path in job.inputs:
        try:
            parts.append(read_rows([path], table.layout, table.dialect))
        except MissingColumnsError as error:
            if error.missing != [table.layout.op] or path == "-":
                raise
            parts.append(read_rows([path], plain, table.dialect))
    if any(part.ops is not None for part in parts):
        parts = [replace(part, ops=np.zeros(len(part), bool)) if part.ops is None else part for part in parts]
    return join_rows(parts)


def _read_new_rows(table: ClusteredTable, job: Refresh) -> tuple[Rows, list[str]]:
    """For a table without ids: the rows that no earlier input had, and the inputs that have none."""
    applied = [Fingerprint(*each) for each in table.notes.get("inputs", [])]
    parts, skipped = [read_rows([], table.layout)], []
    for path in job.inputs:
        if not len(rows := read_rows([path], table.layout, table.dialect)):
            continue
        digests = table.notes.get("applied", [])
        bare = bare_fingerprints(digests, rows, _likely_lengths(table, rows)) if digests else []
        if len(new := rows_not_applied(rows, applied + bare, path)):
            applied.append(Fingerprint.of(rows))
            parts.append(new)
        else:
            skipped.append(path)
    table.notes["inputs"] = [list(astuple(each)) for each in applied]
    return join_rows(parts), skipped


def _likely_lengths(table: ClusteredTable, rows: Rows) -> list[int]:
    """How long this input may have been: as long as now, or as the model's rows agree with its own."""
    lengths = [len(rows), table.notes.get("numbered", 0)]
    with table.engine.reading() as store:
        if not len(held := store.all_rows()):
            return lengths
        starts = np.flatnonzero((held.coordinates == rows.coordinates[0]).all(axis=1))
        for start in starts[-_STARTS_TRIED:]:
            theirs = held.coordinates[start : start + len(rows)]
            differs = (theirs != rows.coordinates[: len(theirs)]).any(axis=1)
            lengths += [int(np.append(differs, True).argmax()), lengths[1] - int(held.ids.keys[start])]
    return lengths
