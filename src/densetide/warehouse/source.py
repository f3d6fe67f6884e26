"""The user's table, which is only ever read."""

import re
from dataclasses import replace

import numpy as np
import pyarrow as pa

from densetide.core.ids import Ids, read_ids
from densetide.io import Dialect, Layout, Rows, rows_from_arrow
from densetide.io.arrays import is_text, to_numpy, whole
from densetide.io.header import require_columns
from densetide.warehouse.database import STAGE, Database
from densetide.warehouse.names import Relation, quote


class Source:
    def __init__(self, database: Database, relation: Relation, layout: Layout, dialect: Dialect) -> None:
        if layout.id is None:
            raise ValueError("give --id, the table's key, to tell which rows are the same as before")
        self._database, self._relation, self._dialect = database, relation, dialect
        self._layout, self._id = replace(layout, op=None), layout.id
        self._names = [name for name in self._layout.names if name != layout.id]
        self._key_name, *names = self._resolve([layout.id, *self._names])
        self.key = database.key(relation, self._key_name)
        self._values = database.values(relation, names)

    def _resolve(self, names: list[str]) -> list[str]:
        """The names as the catalogue spells them."""
        found = list(self._database.column_types(self._relation))
        positions = require_columns(found, names, self._relation.name)
        return [found[positions[name]] for name in names]

    def read(self, only: Ids | None = None) -> Rows:
        """Every row, or those with these ids."""
        columns = [self.key.column, *self._values]
        if only is None:
            table = self._database.select(columns, self._relation)
        elif not len(only):
            table = self._database.select(columns, self._relation, "FALSE")
        else:
            with self._database.staged(pa.Table.from_arrays([self.key.encode(only.to_arrow())], ["c0"])):
                wanted = f"{quote(self._key_name)} IN (SELECT {self.key.decode('c0')} FROM {STAGE})"
                table = self._database.select(columns, self._relation, wanted)
        return self._convert(table.rename_columns([self._id, *self._names]), self._layout)

    def read_marks(self, stamp: str) -> tuple[Ids, np.ndarray]:
        """Each row's id, and a number that changes when the row does."""
        digest = self._database.digest(self._resolve([stamp])[0], self._values)
        table = self._database.select([self.key.column, *digest], self._relation)
        marks = np.zeros(table.num_rows, np.int64)
        for column in map(whole, table.columns[1:]):
            marks ^= read_ids(column).keys if is_text(column.type) else to_numpy(column, np.int64)
        keys = self._convert(table.select([0]).rename_columns([self._id]), Layout((), self._id))
        return read_ids(keys.ids), marks

    def _convert(self, table: pa.Table, layout: Layout) -> Rows:
        """A table's rows have no numbers, so messages name a row by its key."""
        name, keys = self._relation.name, table[self._id]

        def where(row: int) -> str:
            key = keys[row].as_py()
            return f"{name}, the row with {self._id} {'NULL' if key is None else repr(key)}"

        try:
            rows = rows_from_arrow(table, layout, self._dialect, source=name)
        except ValueError as error:
            numbered = rf"^{re.escape(name)}, row (\d+)"
            raise ValueError(re.sub(numbered, lambda found: where(int(found[1]) - 1), str(error))) from None
        return replace(rows, where=where)
