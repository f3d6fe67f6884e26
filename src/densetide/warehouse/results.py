"""The tables that a refresh keeps beside the source."""

from collections.abc import Sequence

import numpy as np
import pyarrow as pa

from densetide.core.events import Events
from densetide.core.id_index import contains
from densetide.core.ids import Ids
from densetide.exact.changes import Changes
from densetide.exact.ledger import GONE
from densetide.io.arrays import from_texts
from densetide.jobs.table import ClusteredTable, label_table
from densetide.warehouse.database import STAGE, Database, Key
from densetide.warehouse.names import Relation, quote
from densetide.warehouse.state_table import StateTable

_SUFFIXES = ("clusters", "cluster_summary", "cluster_events", "cluster_state")


class Results:
    def __init__(self, database: Database, source: Relation) -> None:
        """Refuses to go on if any of the names is taken by a table that we did not make."""
        relations = [Relation(source.schema, f"{source.name}_{suffix}") for suffix in _SUFFIXES]
        self._database, (self._labels, self._summary, self._events, state) = database, relations
        self._present = {
            each.relation: each.ours for each in database.catalogue() if each.relation in relations
        }
        if foreign := [relation.name for relation, ours in self._present.items() if not ours]:
            raise ValueError(
                f"{foreign[0]} exists and was not made by densetide, so it is left alone. "
                "Rename it, or cluster a view with another name"
            )
        if self._present and state not in self._present:
            names = ", ".join(sorted(relation.name for relation in self._present))
            raise ValueError(f"{state.name} is missing. Restore it or, to start afresh, also drop {names}")
        self.state = StateTable(database, state, state in self._present)

    def write(self, table: ClusteredTable, changes: Changes, were_blank: Ids, key: Key) -> None:
        self._write_labels(table, changes, were_blank, key)
        if any(changes.counts[:4]) or self._summary not in self._present:
            self._write_summary(table)
        self._write_events(changes.events, table.engine.version.counters.batches)
        self.state.save(table.state())

    def _insert(
        self, relation: Relation, columns: Sequence[str], rows: pa.Table, values: Sequence[str]
    ) -> None:
        """``values`` are SQL, in which the columns of ``rows`` are c0, c1 and so on."""
        if rows.num_rows:
            with self._database.staged(rows.rename_columns([f"c{at}" for at in range(rows.num_columns)])):
                self._database.execute(
                    f"INSERT INTO {self._database.spell(relation)} ({', '.join(map(quote, columns))}) "
                    f"SELECT {', '.join(values)} FROM {STAGE}"
                )

    def _write_labels(self, table: ClusteredTable, changes: Changes, were_blank: Ids, key: Key) -> None:
        database, name = self._database, self._database.spell(self._labels)

        def insert(rows: pa.Table) -> None:
            rows = rows.set_column(0, "id", key.encode(rows["id"]))
            self._insert(self._labels, rows.column_names, rows, [key.decode("c0"), "c1", "c2"])

        if self._labels in self._present and database.column_types(self._labels).get("id") == key.type:
            stale, fresh = _edits(changes, were_blank, table.blank)
            if len(stale):
                with database.staged(pa.Table.from_arrays([key.encode(stale.to_arrow())], ["c0"])):
                    database.execute(
                        f"DELETE FROM {name} WHERE id IN (SELECT {key.decode('c0')} FROM {STAGE})"
                    )
            insert(fresh)
            if database.rows(f"SELECT count(*) FROM {name}")[0][0] == len(table.engine) + len(table.blank):
                return
            database.execute(f"DELETE FROM {name}")  # someone has added or removed labels
        else:
            if self._labels in self._present:  # the key has a new type
                database.execute(f"DROP TABLE {name}")
            columns = {
                "id": f"{key.type} {database.key_constraint}",
                "cluster": "BIGINT",
                "is_core": "BOOLEAN",
            }
            database.create(self._labels, columns)
        insert(table.labels())

    def _write_summary(self, table: ClusteredTable) -> None:
        columns = dict.fromkeys(("cluster", "size", "born"), "BIGINT") | {"weight": "DOUBLE PRECISION"}
        for measure in ("centre", "low", "high"):
            columns |= {f"{measure}_{name}": "DOUBLE PRECISION" for name in table.layout.columns}
        if self._summary in self._present:
            self._database.execute(f"DELETE FROM {self._database.spell(self._summary)}")
        else:
            self._database.create(self._summary, columns)
        if len(table.engine):
            rows = table.engine.clusters().to_arrow()
            self._insert(self._summary, list(columns), rows, [f"c{at}" for at in range(len(columns))])

    def _write_events(self, events: Events, run: int) -> None:
        database = self._database
        columns = {"run": "BIGINT", "time": database.moment_type, "kind": "TEXT", "cluster": "BIGINT"}
        columns |= {"others": database.list_type, "size": "BIGINT"}
        if self._events not in self._present:
            database.create(self._events, columns)
        others = from_texts([database.list_form.format(",".join(map(str, each.others))) for each in events])
        rows = events.to_arrow().set_column(2, "others", others)
        values = [str(run), "CURRENT_TIMESTAMP", "c0", "c1", f"CAST(c2 AS {database.list_type})", "c3"]
        self._insert(self._events, list(columns), rows, values)


def _edits(changes: Changes, were_blank: Ids, blank: Ids) -> tuple[Ids, pa.Table]:
    """The ids whose stored label is out of date, and the labels to store."""
    moved = changes.standings
    stale = moved.ids.take(np.flatnonzero(moved.before != GONE)).followed_by(_without(were_blank, blank))
    ids, _, labels, is_core = moved.take(np.flatnonzero(moved.after != GONE))
    return stale, label_table(ids, labels, is_core, _without(blank, were_blank))


def _without(ids: Ids, others: Ids) -> Ids:
    return ids.take(np.flatnonzero(~contains(others, ids)))
