"""The table of each row's cluster."""

import numpy as np
import pyarrow as pa

from densetide.exact.ledger import GONE
from densetide.jobs.outputs import label_tables
from densetide.model.delta import Delta
from densetide.model.model import Model
from densetide.model.rows import WAITING, label_table
from densetide.warehouse.database import Database, Key
from densetide.warehouse.keyed_table import KeyedTable
from densetide.warehouse.names import Relation


class Labels:
    def __init__(self, database: Database, relation: Relation, model: Model, key: Key) -> None:
        self._database, self._relation, self._model, self._key = database, relation, model, key
        self._table = KeyedTable(
            database, relation, {"id": key.decode("c0"), "cluster": "c1", "is_core": "c2"}
        )

    def make(self) -> None:
        columns = {"id": self._key.type, "cluster": "BIGINT", "is_core": "BOOLEAN"}
        self._database.create(self._relation, columns, ["id"])
        self._table.fill(self._every_label())

    def update(self, delta: Delta) -> None:
        self._database.add_key(self._relation, "id")
        changed, census = relisted(delta), self._model.head.census
        gone, stay = changed.where(~is_listed(changed.after)), changed.where(is_listed(changed.after))
        self._table.remove(self._key.encode(pa.Table.from_arrays([gone.ids.to_arrow()], ["id"])))
        self._table.put(self._key.encode(label_table(stay.ids, stay.after, stay.is_core)))
        if self._database.count(self._relation) != census.rows + census.blank:
            self.restore()  # someone has added or removed labels

    def restore(self) -> None:
        self._table.hold(self._every_label())

    def _every_label(self) -> pa.Table:
        return self._key.encode(pa.concat_tables(label_tables(self._model, self._model.head.run)))


def is_listed(labels: np.ndarray) -> np.ndarray:
    """Which labels are those of rows that the table has."""
    return np.asarray((labels != GONE) & (labels != WAITING))


def relisted(delta: Delta) -> Delta:
    """The rows that came into the table, left it or changed in it. A correction alone does not show there."""
    differs = (delta.before != delta.after) | (delta.was_core != delta.is_core)
    return delta.where(differs & (is_listed(delta.before) | is_listed(delta.after)))
