"""The user's table, which is only ever read."""

import re
from dataclasses import replace

from densetide.io import Rows, rows_from_arrow
from densetide.io.header import require_columns
from densetide.model.model import Model
from densetide.model.requests import Request
from densetide.model.settings import Settings
from densetide.warehouse.database import Database
from densetide.warehouse.names import Relation


class Source:
    def __init__(self, database: Database, relation: Relation, settings: Settings) -> None:
        layout, dialect = settings.layout, settings.reading.dialect
        if settings.clustering.window is not None and layout.time is None:
            raise ValueError("a table's rows have no order of arrival, so --window needs --time")
        if layout.id is None:
            raise ValueError("give --id, the table's key, to tell which rows are the same as before")
        self._database, self._relation, self._dialect = database, relation, dialect
        self._layout, self._id = replace(layout, op=None), layout.id
        self._names = [name for name in self._layout.names if name != layout.id]
        key_name, *names = self._resolve([layout.id, *self._names])
        self.key = database.key(relation, key_name)
        self._values = database.values(relation, names)

    def _resolve(self, names: list[str]) -> list[str]:
        """The names as the catalogue spells them."""
        found = list(self._database.column_types(self._relation))
        positions = require_columns(found, names, self._relation.name)
        return [found[positions[name]] for name in names]

    def __call__(self, model: Model) -> Request:
        rows = self._read()
        return Request(rows, snapshot=True, figures={"read": len(rows)})

    def _read(self) -> Rows:
        """Every row. A table's rows have no numbers, so messages name a row by its key."""
        table = self._database.select([self.key.column, *self._values], self._relation)
        table = table.rename_columns([self._id, *self._names])
        name, keys = self._relation.name, table[self._id]

        def where(row: int) -> str:
            key = keys[row].as_py()
            return f"{name}, the row with {self._id} {'NULL' if key is None else repr(key)}"

        try:
            rows = rows_from_arrow(table, self._layout, self._dialect, source=name)
        except ValueError as error:
            numbered = rf"^{re.escape(name)}, row (\d+)"
            raise ValueError(re.sub(numbered, lambda found: where(int(found[1]) - 1), str(error))) from None
        return replace(rows, where=where)
