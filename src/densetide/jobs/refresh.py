"""Refresh a state file from input files."""

import hashlib
from collections.abc import Sequence
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

import numpy as np

from densetide.core.files import locked
from densetide.core.ids import read_ids as as_ids
from densetide.core.state import load_state, save_state
from densetide.io import Rows, read_ids, read_rows, write_table
from densetide.io.header import MissingColumnsError
from densetide.io.rows import join_rows
from densetide.jobs.options import RowOptions
from densetide.jobs.outputs import check_paths, write_report
from densetide.jobs.requests import NO_IDS
from densetide.jobs.summary import refresh_facts
from densetide.jobs.table import ClusteredTable, ModelOptions
from densetide.runtime.threads import announce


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
            _read_new_files(table, job) if table.layout.id is None else (_read_by_id(table, job), [])
        )
        delete = (
            as_ids(read_ids(job.delete, table.layout.id or "id", table.dialect)) if job.delete else NO_IDS
        )
        announce("clustering")
        changes = table.apply(rows, snapshot=job.snapshot, delete=delete, allow_purge=job.allow_purge)
        announce("writing")
        if job.labels:
            write_table(table.labels(), job.labels)
        if job.changes:
            write_table(changes.to_arrow(), job.changes)
        if job.report:
            write_report(table.engine, job.report, changes)
        facts = refresh_facts(table, changes, job.dry_run) | {"skipped": skipped}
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


def _read_new_files(table: ClusteredTable, job: Refresh) -> tuple[Rows, list[str]]:
    """Rows without ids would count twice if sent twice, so each input is known by a hash of its values."""
    applied, parts, skipped = table.notes.setdefault("applied", []), [read_rows([], table.layout)], []
    for path in job.inputs:
        rows, digest = read_rows([path], table.layout, table.dialect), hashlib.sha256()
        for column in (rows.coordinates, rows.weights, rows.times):
            digest.update(
                b"" if column is None else np.ascontiguousarray(column).reshape(-1).view(np.uint8).data
            )
        if digest.hexdigest()[:32] in applied:
            skipped.append(path)
        elif len(rows):
            applied.append(digest.hexdigest()[:32])
            parts.append(rows)
    return join_rows(parts), skipped
