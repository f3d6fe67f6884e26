"""The tables that a refresh keeps beside the source."""

from collections.abc import Iterable, Sequence

import numpy as np
import pyarrow as pa

from densetide.core.events import Events
from densetide.core.id_index import contains
from densetide.core.ids import Ids
from densetide.core.table import Table
from densetide.exact.changes import Changes
from densetide.exact.ledger import GONE
from densetide.io.arrays import from_texts
from densetide.jobs.table import ClusteredTable, label_table
from densetide.warehouse.database import STAGE, Database, Key
from densetide.warehouse.keyed_table import KeyedTable, staged
from densetide.warehouse.names import Relation, quote
from densetide.warehouse.ownership import Ownership, ResultNames
from densetide.warehouse.state_table import StateTable

_MEASURES = ("centre", "low", "high")


class Results:
    def __init__(self, database: Database, source: Relation) -> None:
        """Refuses to go on if any of the names is taken by a table that we did not make."""
        self._database, self._names = database, ResultNames.beside(source)
        self._ownership = Ownership(database, self._names)
        self._present = self._ownership.present
        self.state = StateTable(database, self._names.state, self._names.state in self._present)

    def claim(self, table: ClusteredTable) -> None:
        """Call with the model as it was loaded, before ``write``."""
        self._ownership.claim_unsigned(table)

    def write(self, table: ClusteredTable, changes: Changes, were_blank: Ids, key: Key) -> None:
        self._write_labels(table, changes, were_blank, key)
        self._write_summary(table, changes)
        self._write_events(changes.events, table.engine.version.counters.batches)
        self.state.save(table.state())

    def _write_labels(self, table: ClusteredTable, changes: Changes, were_blank: Ids, key: Key) -> None:
        database, relation = self._database, self._names.labels
        labels = KeyedTable(database, relation, {"id": key.decode("c0"), "cluster": "c1", "is_core": "c2"})

        def encoded(rows: pa.Table) -> pa.Table:
            return rows.set_column(0, "id", key.encode(rows["id"]))

        if relation in self._present and database.column_types(relation).get("id") == key.type:
            database.add_key(relation, "id")
            gone, fresh = _edits(changes, were_blank, table.blank)
            labels.remove(key.encode(gone.to_arrow()))
            labels.put(encoded(fresh))
            if database.count(relation) != len(table.engine) + len(table.blank):
                labels.hold(encoded(table.labels()))  # someone has added or removed labels
            return
        if relation in self._present:  # the key has a new type
            database.execute(f"DROP TABLE {database.spell(relation)}")
        database.create(relation, {"id": key.type, "cluster": "BIGINT", "is_core": "BOOLEAN"}, key="id")
        labels.fill(encoded(table.labels()))

    def _write_summary(self, table: ClusteredTable, changes: Changes) -> None:
        database, relation = self._database, self._names.summary
        stored = list(database.column_types(relation)) if relation in self._present else []
        columns = _summary_columns(database, table.layout.columns)
        as_lists = "centre" in columns
        if stored and as_lists and "centre" not in stored:  # empty, as it is too wide to hold a row
            database.execute(f"DROP TABLE {database.spell(relation)}")
            stored = []
        if stored:
            database.add_key(relation, "cluster")
        else:
            database.create(relation, columns, key="cluster")
        if not any(changes.counts[:4]) and database.count(relation) == len(table.engine.cluster_sizes()[0]):
            return
        if not len(table.engine):
            database.execute(f"DELETE FROM {database.spell(relation)}")
            return
        clusters = table.engine.clusters()
        values = {name: f"CAST(c{at} AS {kind})" for at, (name, kind) in enumerate(columns.items())}
        rows = _with_lists(database, clusters) if as_lists else clusters.to_arrow()
        KeyedTable(database, relation, values).hold(rows)

    def _write_events(self, events: Events, run: int) -> None:
        database, relation = self._database, self._names.events
        columns = {"run": "BIGINT", "time": database.moment_type, "kind": "TEXT", "cluster": "BIGINT"}
        columns |= {"others": database.integers_type, "size": "BIGINT"}
        if relation not in self._present:
            database.create(relation, columns)
        database.allow_replication(relation)  # users may delete old events
        rows = events.to_arrow().set_column(2, "others", _lists(database, (each.others for each in events)))
        if rows.num_rows:
            with staged(database, rows):
                database.execute(
                    f"""INSERT INTO {database.spell(relation)} ({", ".join(map(quote, columns))})
                        SELECT {run}, CURRENT_TIMESTAMP, c0, c1, CAST(c2 AS {database.integers_type}), c3
                        FROM {STAGE}"""
                )


def _summary_columns(database: Database, coordinates: Sequence[str]) -> dict[str, str]:
    """A column for each measure of each coordinate or, if the database cannot hold so many, three lists."""
    spread = _spread_columns(coordinates)
    cut_names = {name.encode()[: database.longest_name] for name in spread}
    if len(cut_names) == len(spread) <= database.most_columns:
        return spread
    return _spread_columns([]) | dict.fromkeys(_MEASURES, database.floats_type)


def _spread_columns(coordinates: Sequence[str]) -> dict[str, str]:
    measures = ["weight", *(f"{measure}_{name}" for measure in _MEASURES for name in coordinates)]
    return dict.fromkeys(("cluster", "size", "born"), "BIGINT") | dict.fromkeys(measures, "DOUBLE PRECISION")


def _with_lists(database: Database, clusters: Table) -> pa.Table:
    rows = Table({name: clusters[name] for name in ("id", "size", "born", "weight")}).to_arrow()
    for measure in _MEASURES:
        rows = rows.append_column(measure, _lists(database, clusters[measure].tolist()))
    return rows


def _lists(database: Database, lists: Iterable[Iterable[float]]) -> pa.Array:
    return from_texts([database.list_form.format(",".join(map(str, numbers))) for numbers in lists])


def _edits(changes: Changes, were_blank: Ids, blank: Ids) -> tuple[Ids, pa.Table]:
    """The ids that have left the table, and the labels that are new or changed."""
    moved = changes.standings
    ids, _, labels, is_core = moved.take(np.flatnonzero(moved.after != GONE))
    left_model = moved.ids.take(np.flatnonzero(moved.after == GONE))
    gone = _without(left_model.followed_by(_without(were_blank, ids)), blank)
    return gone, label_table(ids, labels, is_core, _without(blank, were_blank))


def _without(ids: Ids, others: Ids) -> Ids:
    return ids.take(np.flatnonzero(~contains(others, ids)))
