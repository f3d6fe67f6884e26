"""A result table that is changed by key.

Users refer to these tables by foreign keys, and watch them with triggers and replication. So a row that
lasts is updated, never deleted and inserted again, and a row that is already right is not written.
"""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass

import pyarrow as pa

from densetide.warehouse.database import STAGE, Database
from densetide.warehouse.names import Relation, quote


@contextmanager
def staged(database: Database, rows: pa.Table) -> Iterator[None]:
    """Inside the block, SQL can read the rows from ``STAGE``, with the columns c0, c1 and so on."""
    with database.staged(rows.rename_columns([f"c{at}" for at in range(rows.num_columns)])):
        yield


@dataclass(frozen=True)
class KeyedTable:
    """``columns`` gives each name the SQL that makes its value from staged rows. The first is the key."""

    database: Database
    relation: Relation
    columns: dict[str, str]

    def hold(self, rows: pa.Table) -> None:
        """Make the table hold exactly these rows."""
        key, value = self._key
        with staged(self.database, rows):
            self._delete(f"SELECT {key} FROM {self._name} EXCEPT SELECT {value} FROM {STAGE}")
            self._update()
            self._insert_absent()

    def put(self, rows: pa.Table) -> None:
        """Update the rows with these keys, and insert those that are new."""
        if rows.num_rows:
            with staged(self.database, rows):
                self._update()
                self._insert_absent()

    def fill(self, rows: pa.Table) -> None:
        """Insert rows that are all new."""
        if rows.num_rows:
            with staged(self.database, rows):
                self._insert("TRUE")

    def remove(self, keys: pa.Table) -> None:
        if keys.num_rows:
            with staged(self.database, keys):
                self._delete(f"SELECT {self._key[1]} FROM {STAGE}")

    @property
    def _name(self) -> str:
        return self.database.spell(self.relation)

    @property
    def _key(self) -> tuple[str, str]:
        name, value = next(iter(self.columns.items()))
        return quote(name), value

    def _delete(self, keys: str) -> None:
        self.database.execute(f"DELETE FROM {self._name} WHERE {self._key[0]} IN ({keys})")

    def _update(self) -> None:
        key, value = self._key
        others = dict(list(self.columns.items())[1:])
        settings = ", ".join(f"{quote(name)} = {sql}" for name, sql in others.items())
        old = ", ".join(f"kept.{quote(name)}" for name in others)
        new = ", ".join(others.values())
        self.database.execute(
            f"""UPDATE {self._name} AS kept SET {settings} FROM {STAGE}
                WHERE kept.{key} = {value} AND ({old}) IS DISTINCT FROM ({new})"""
        )

    def _insert_absent(self) -> None:
        key, value = self._key
        self._insert(f"NOT EXISTS (SELECT 1 FROM {self._name} AS kept WHERE kept.{key} = {value})")

    def _insert(self, condition: str) -> None:
        names, values = ", ".join(map(quote, self.columns)), ", ".join(self.columns.values())
        self.database.execute(
            f"INSERT INTO {self._name} ({names}) SELECT {values} FROM {STAGE} WHERE {condition}"
        )
