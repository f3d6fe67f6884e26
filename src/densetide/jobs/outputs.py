"""The tables that a refresh, an undo, a retune or an export writes. All are read from the model and its log."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from itertools import chain

import numpy as np
import pyarrow as pa

from densetide.core.events import Events
from densetide.core.extents import Members, measure_clusters
from densetide.core.table import Table, to_arrow_array
from densetide.io import write_table
from densetide.io.writer import in_parts, write_parts
from densetide.jobs.paths import check_paths, write_report
from densetide.model.delta import NO_CHANGE
from densetide.model.engines import positions_of
from densetide.model.model import Model
from densetide.model.rows import NO_ROWS
from densetide.model.runs import Run

_TIME = pa.timestamp("us", "UTC")


@dataclass(frozen=True)
class Outputs:
    """Where each goes, if it is wanted."""

    labels: str | None = None
    changes: str | None = None
    events: str | None = None
    clusters: str | None = None
    report: str | None = None

    @property
    def paths(self) -> list[str]:
        return [path for path in vars(self).values() if path]

    def check(self, model: str | None, inputs: Sequence[str | None] = ()) -> None:
        check_paths(model, inputs, [self.labels, self.changes, self.events, self.clusters], self.report)

    def write(self, model: Model, since: int, until: int | None = None) -> None:
        """The model after one run, by default the last, and what changed since another."""
        until = model.head.run if until is None else until
        if self.labels:
            self.write_rows(self.labels, label_tables(model, until))
        if self.changes:
            self.write_rows(self.changes, change_tables(model, since, until))
        if self.events:
            write_table(event_table([entry.run for entry in model.log(since + 1, until)]), self.events)
        if self.clusters:
            write_table(cluster_table(model, until).to_arrow(), self.clusters)
        if self.report:
            write_report(model, self.report)

    def write_rows(self, path: str, tables: Iterator[pa.Table]) -> None:
        first = next(tables)
        write_parts(chain.from_iterable(map(in_parts, chain([first], tables))), first.schema, path)


def label_tables(model: Model, run: int) -> Iterator[pa.Table]:
    """``id, cluster, is_core``, in at least one piece. A table that fits in memory comes oldest row first."""
    yield with_id_type(NO_ROWS.label_table(), model.table.has_text_ids)
    for rows in [model.all_rows_at(run)] if model.table.is_whole else model.rows_at(run):
        yield with_id_type(rows.label_table(), model.table.has_text_ids)


def change_tables(model: Model, since: int, until: int) -> Iterator[pa.Table]:
    """``id, before, after``, in at least one piece."""
    yield with_id_type(NO_CHANGE.change_table(), model.table.has_text_ids)
    for delta in model.change(since, until):
        yield with_id_type(delta.change_table(), model.table.has_text_ids)


def with_id_type(table: pa.Table, text: bool) -> pa.Table:
    """A piece may have only integers among a model's text ids, but all pieces must have one type."""
    return table.set_column(0, "id", table["id"].cast(pa.large_string() if text else pa.int64()))


def event_table(runs: Sequence[Run]) -> pa.Table:
    """``run, time, kind, cluster, others, size``."""
    lengths = [len(run.events) for run in runs]
    numbers = np.repeat(np.array([run.run for run in runs], np.int64), lengths)
    moments = np.array([round(run.time.timestamp() * 1e6) if run.time else 0 for run in runs], np.int64)
    moments = np.repeat(moments, lengths)
    times = pa.Array.from_buffers(
        _TIME, len(moments), [to_arrow_array(moments != 0).buffers()[1], pa.py_buffer(moments)]
    )
    table = Events(event for run in runs for event in run.events).to_arrow()
    return table.add_column(0, "run", to_arrow_array(numbers)).add_column(1, "time", times)


def cluster_table(model: Model, run: int) -> Table:
    """``cluster, size, born, weight``, and the ``centre``, ``low`` and ``high`` of each coordinate."""
    head = model.head_at(run)
    census, columns = head.census, head.settings.columns

    def members() -> Iterator[Members]:
        for rows in model.rows_at(run):
            if len(rows := rows.clustered()):
                yield (
                    rows.values.coordinates,
                    positions_of(rows.labels, census.ids),
                    rows.values.weights_or_ones(),
                )

    width = len(columns) if columns else next((places.shape[1] for places, _, _ in members()), 0)
    measures = measure_clusters(head.settings.clustering.space, members, len(census.ids), width)
    return Table({"cluster": census.ids, "size": census.sizes, "born": census.born} | measures, columns)
