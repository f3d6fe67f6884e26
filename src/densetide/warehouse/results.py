"""The tables that are kept beside the source. They follow the model, whatever kind of run changed it."""

from collections.abc import Collection, Iterable, Sequence

import numpy as np
import pyarrow as pa

from densetide.core.table import Table, to_arrow_array
from densetide.io.arrays import from_texts
from densetide.jobs.outputs import cluster_table
from densetide.model.delta import NO_CHANGE, Delta
from densetide.model.model import Model
from densetide.warehouse.database import Database, Key, cast
from densetide.warehouse.history import History
from densetide.warehouse.keyed_table import KeyedTable
from densetide.warehouse.labels import Labels
from densetide.warehouse.names import Relation, ResultNames, literal

_MEASURES = ("centre", "low", "high")


class Results:
    def __init__(
        self, database: Database, source: Relation, present: Collection[Relation], model: Model
    ) -> None:
        """The tables that are ``present`` are ours, and show the model as it now is."""
        self.model = model
        self.source_key: Key | None = None  # known to a run that reads the source
        self._database, self._names, self._present = database, ResultNames.beside(source), present
        self._shown_run = model.head.run

    def write(self) -> None:
        """Catch up with the model, once it is committed."""
        database, model, names, since = self._database, self.model, self._names, self._shown_run
        key = self.source_key or self._stored_key()
        delta = Delta.net(model.change(since)) if 0 < since < model.head.run else NO_CHANGE
        labels, history = Labels(database, names.labels, model, key), History(database, names, model, key)
        key_types = {relation: database.column_types(relation).get("id") for relation in self._keyed_by_id()}
        if names.labels not in self._present:
            labels.make()
        elif key_types[names.labels] != key.type:
            database.drop(names.labels)
            labels.make()
        elif since:
            labels.update(delta)
        else:  # the first run has no delta
            labels.restore()
        if since and set(key_types.values()) - {key.type}:
            history.note_new_key()
        self._write_summary(delta)
        self._write_events()
        history.write(self._present, None if model.is_new or model.format == 1 else since)

    def _keyed_by_id(self) -> list[Relation]:
        return [relation for relation in (self._names.labels, self._names.past) if relation in self._present]

    def _stored_key(self) -> Key:
        """As a table of ours has it. If all were dropped, the next refresh gives them the source's type."""
        if tables := self._keyed_by_id():
            return self._database.declared_key(tables[0], "id")
        kind = "TEXT" if self.model.table.has_text_ids else self._database.integer_type
        return Key(cast("id", "TEXT" if self.model.table.has_text_ids else "BIGINT"), kind)

    def _write_summary(self, delta: Delta) -> None:
        database, relation, ids = self._database, self._names.summary, self.model.head.census.ids
        columns = _summary_columns(database, self.model.settings.layout.columns)
        as_lists = "centre" in columns
        stored = list(database.column_types(relation)) if relation in self._present else []
        if stored and as_lists and "centre" not in stored:  # empty, as it is too wide to hold a row
            database.drop(relation)
            stored = []
        if stored:
            database.add_key(relation, "cluster")
        else:
            database.create(relation, columns, ["cluster"])
        values = {name: f"CAST(c{at} AS {kind})" for at, (name, kind) in enumerate(columns.items())}
        summary = KeyedTable(database, relation, values)

        # Only these are written: a centre's last digits depend on the order in which rows are held.
        touched = np.union1d(delta.before, delta.after)
        touched = touched[touched >= 0]
        if len(touched):
            summary.remove(pa.Table.from_arrays([to_arrow_array(np.setdiff1d(touched, ids))], ["cluster"]))
            summary.put(self._clusters(np.isin(ids, touched), as_lists))
        if database.count(relation) != len(ids):
            summary.hold(self._clusters(np.ones(len(ids), bool), as_lists))

    def _clusters(self, wanted: np.ndarray, as_lists: bool) -> pa.Table:
        every = cluster_table(self.model, self.model.head.run)
        clusters = Table({name: column[wanted] for name, column in every.columns.items()}, every.coordinates)
        return _with_lists(self._database, clusters) if as_lists else clusters.to_arrow()

    def _write_events(self) -> None:
        database, relation = self._database, self._names.events
        columns = {"run": "BIGINT", "time": database.moment_type, "kind": "TEXT", "cluster": "BIGINT"}
        columns |= {"others": database.integers_type, "size": "BIGINT"}
        if relation not in self._present:
            database.create(relation, columns)
        database.allow_replication(relation)  # users may delete old events
        for run in (entry.run for entry in self.model.log(self._shown_run + 1)):
            assert run.time, "only runs from before format 2 lack it"
            time = f"CAST({literal(database.moment(run.time))} AS {database.moment_type})"
            values = [str(run.run), time, "c0", "c1", f"CAST(c2 AS {database.integers_type})", "c3"]
            others = _lists(database, (event.others for event in run.events))
            rows = run.events.to_arrow().set_column(2, "others", others)
            KeyedTable(database, relation, dict(zip(columns, values, strict=True))).fill(rows)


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
    rows = Table({name: clusters[name] for name in ("cluster", "size", "born", "weight")}).to_arrow()
    for measure in _MEASURES:
        rows = rows.append_column(measure, _lists(database, clusters[measure].tolist()))
    return rows


def _lists(database: Database, lists: Iterable[Iterable[float]]) -> pa.Array:
    return from_texts([database.list_form.format(",".join(map(str, numbers))) for numbers in lists])
