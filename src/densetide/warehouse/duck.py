"""DuckDB, through its own client."""

from collections.abc import Iterator, Sequence
from contextlib import contextmanager
from pathlib import Path

import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.warehouse.database import (
    SIGNATURE,
    STAGE,
    BusyError,
    Column,
    Database,
    DriverError,
    Key,
    cast,
)
from densetide.warehouse.names import Entry, Relation, literal, quote

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER")


class Duck(Database):
    key_constraint = "NOT NULL"  # DuckDB joins without an index, and keeping one is slow

    def __init__(self, path: Path) -> None:
        self._duckdb = import_extra("duckdb", "warehouse")
        with self._plain_errors():
            self._connection = self._duckdb.connect(str(path.resolve()))
        self.execute("SET enable_progress_bar = false")  # it would draw on standard output
        self._name = self.rows("SELECT current_database()")[0][0]

    @contextmanager
    def _plain_errors(self) -> Iterator[None]:
        try:
            yield
        except self._duckdb.Error as error:
            raise BusyError if "Could not set lock" in str(error) else DriverError(str(error)) from None

    def execute(self, sql: str) -> None:
        with self._plain_errors():
            self._connection.execute(sql)

    def query(self, sql: str) -> pa.Table:
        with self._plain_errors():
            return self._connection.sql(sql).to_arrow_table()

    def append(self, relation: Relation, rows: pa.Table) -> None:
        with self.staged(rows):
            self.execute(f"INSERT INTO {self.spell(relation)} FROM {STAGE}")

    @contextmanager
    def staged(self, rows: pa.Table) -> Iterator[None]:
        with self._plain_errors():
            self._connection.register(STAGE, rows)
            yield
            self._connection.unregister(STAGE)

    def close(self) -> None:
        with self._plain_errors():
            self._connection.close()

    def begin(self, source: Relation) -> None:
        """The open file shuts out other processes. Within one, the second to replace the state fails."""
        self.execute("BEGIN")

    def spell(self, relation: Relation) -> str:
        """With the database's name, which a schema may share."""
        return f"{quote(self._name)}.{super().spell(relation)}"

    def catalogue(self) -> list[Entry]:
        found = self.rows(
            f"""SELECT table_schema, table_name, table_comment = {literal(SIGNATURE)}
                FROM information_schema.tables WHERE table_catalog = current_database()"""
        )
        return [Entry(Relation(schema, name), schema == "main", bool(ours)) for schema, name, ours in found]

    def column_types(self, relation: Relation) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.rows(f"DESCRIBE {self.spell(relation)}")}

    def key(self, relation: Relation, name: str) -> Key:
        kind = self.column_types(relation)[name]
        return Key(cast(name, "BIGINT" if kind in _INTEGERS else "TEXT"), kind)

    def values(self, relation: Relation, names: Sequence[str]) -> list[Column]:
        types = self.column_types(relation)
        return [Column(quote(name), types[name]) for name in names]

    def digest(self, stamp: str, values: Sequence[Column]) -> list[Column]:
        listed = ", ".join([quote(stamp), *(column.sql for column in values)])
        return [Column(f"hash({listed})", "UBIGINT")]
