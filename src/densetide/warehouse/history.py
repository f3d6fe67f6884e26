"""The two tables from which SQL can tell the labels as of a date: the runs, and the labels that they replaced."""

from collections.abc import Collection, Iterable

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densetide.core.table import to_arrow_array
from densetide.io.arrays import from_texts
from densetide.model.delta import Delta
from densetide.model.model import Model
from densetide.model.parts import Key as Part
from densetide.model.rows import BLANK, label_table
from densetide.model.runs import Run
from densetide.warehouse.database import Database, Key
from densetide.warehouse.keyed_table import KeyedTable
from densetide.warehouse.labels import is_listed, relisted
from densetide.warehouse.names import Relation, ResultNames

#: The kind of a part whose number is a run at which the key changed its type. Earlier ids may not fit it.
_NEW_KEY = "new key"


class History:
    def __init__(self, database: Database, names: ResultNames, model: Model, key: Key) -> None:
        self._database, self._names, self._model, self._key = database, names, model, key
        self._run_columns = {"run": "BIGINT", "time": database.moment_type, "kind": "TEXT"}
        self._run_columns |= {"restores": "BIGINT", "is_kept": "BOOLEAN", "past_labels": "BIGINT"}
        self._runs, self._past = database.spell(names.runs), database.spell(names.past)

    def note_new_key(self) -> None:
        """The past labels then begin with this run."""
        self._model.store.commit([(Part(_NEW_KEY, self._model.head.run), self._key.type.encode())])

    def write(self, present: Collection[Relation], since: int | None) -> None:
        """Add the runs after ``since``. If it is None, or the tables are not as that run left them, start anew."""
        database, head = self._database, self._model.head
        oldest = max([head.oldest, *(run for run, _ in self._model.store.read(_NEW_KEY))])
        if self._make_tables(present) or since is None or not self._is_intact(since):
            database.execute(f"DELETE FROM {self._runs}")
            database.execute(f"DELETE FROM {self._past}")
            since = 0
        if since < head.run:
            self._add([entry.run for entry in self._model.log(since + 1)], oldest)
        if database.rows(f"SELECT run FROM {self._runs} WHERE past_labels > 0 AND run <= {oldest} LIMIT 1"):
            database.execute(f"DELETE FROM {self._past} WHERE until_run <= {oldest}")
        database.execute(
            f"""UPDATE {self._runs} SET is_kept = run >= {oldest}, past_labels = 0
                WHERE (run < {oldest} AND is_kept) OR (run <= {oldest} AND past_labels > 0)"""
        )

    def _make_tables(self, present: Collection[Relation]) -> bool:
        """Whether either had to be made."""
        database, runs, past = self._database, self._names.runs, self._names.past
        has_past = past in present and database.column_types(past).get("id") == self._key.type
        if runs not in present:
            database.create(runs, self._run_columns, ["run"])
        if not has_past:
            if past in present:
                database.drop(past)
            columns = {"id": self._key.type, "cluster": "BIGINT", "is_core": "BOOLEAN", "until_run": "BIGINT"}
            database.create(past, columns)
        database.allow_replication(past)
        return not (runs in present and has_past)

    def _is_intact(self, last: int) -> bool:
        """The kept runs go up to the last without a gap, and have all their past labels."""
        kept = self._database.rows(f"SELECT run, past_labels FROM {self._runs} WHERE is_kept ORDER BY run")
        is_unbroken = [run for run, _ in kept] == list(range(last + 1 - len(kept), last + 1))
        is_whole = self._database.count(self._names.past) == sum(count or 0 for _, count in kept)
        return is_unbroken and is_whole and bool(kept or not last)

    def _add(self, runs: list[Run], oldest: int) -> None:
        counts = [self._add_past(run.run) if run.run > oldest else 0 for run in runs]
        columns: list[Iterable[object]] = [
            [run.run for run in runs],
            [self._database.moment(run.time) if run.time else None for run in runs],
            [run.kind for run in runs],
            [run.restores for run in runs],
            [int(run.run >= oldest) for run in runs],
            counts,
        ]
        values = {
            name: f"CAST(nullif(c{at}, '') AS {kind})"
            for at, (name, kind) in enumerate(self._run_columns.items())
        }
        rows = pa.Table.from_arrays(list(map(_as_text, columns)), list(values))
        KeyedTable(self._database, self._names.runs, values).fill(rows)

    def _add_past(self, run: int) -> int:
        """Returns how many labels this run replaced."""
        labels = _past_labels(Delta.net(self._model.change(run - 1, run)))
        columns = {"id": self._key.decode("c0"), "cluster": "c1", "is_core": "c2", "until_run": str(run)}
        KeyedTable(self._database, self._names.past, columns).fill(self._key.encode(labels))
        return labels.num_rows


def _past_labels(delta: Delta) -> pa.Table:
    """``id, cluster, is_core`` as they were. A row that was not in the table has neither."""
    rows = relisted(delta)
    was_listed = is_listed(rows.before)
    labels = label_table(rows.ids, np.where(was_listed, rows.before, BLANK), rows.was_core)
    is_core = pc.if_else(to_arrow_array(was_listed), labels["is_core"], pa.nulls(len(rows), pa.bool_()))
    return labels.set_column(2, "is_core", is_core)


def _as_text(values: Iterable[object]) -> pa.Array:
    return from_texts(["" if value is None else str(value) for value in values])
