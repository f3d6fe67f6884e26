"""DuckDB, through its own client."""

import threading
from collections.abc import Iterator, Sequence
from contextlib import ExitStack, contextmanager
from pathlib import Path

import pyarrow as pa

from densetide.core.errors import import_extra
from densetide.warehouse.database import (
    STAGE,
    BusyError,
    Column,
    Database,
    DriverError,
    Key,
    cast,
)
from densetide.warehouse.duck_file import safe_access
from densetide.warehouse.names import Entry, Relation, literal, quote

_INTEGERS = ("TINYINT", "SMALLINT", "INTEGER", "BIGINT", "UTINYINT", "USMALLINT", "UINTEGER")
#: An open file shuts out other processes, and these locks shut out other threads.
_TURNS: dict[Path, threading.Lock] = {}


class Duck(Database):
    blob_type = "BLOB USING COMPRESSION uncompressed"  # coordinates hardly compress, and trying is slow
    indexes_parts = False  # an index can stop DuckDB from freeing deleted rows

    def __init__(self, path: Path, writing: bool) -> None:
        self._duckdb = import_extra("duckdb", "warehouse")
        path = path.resolve()
        with ExitStack() as stack, self._plain_errors():
            turn = _TURNS.setdefault(path, threading.Lock())
            if not turn.acquire(blocking=False):
                raise BusyError
            stack.callback(turn.release)
            read_only = stack.enter_context(safe_access(self._duckdb, path, writing))
            self._connection = stack.enter_context(self._duckdb.connect(str(path), read_only=read_only))
            self.execute("SET enable_progress_bar = false")  # it would draw on standard output
            self._name = self.rows("SELECT current_database()")[0][0]
            self._held = stack.pop_all()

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
            self._held.close()

    def begin(self) -> None:
        self.execute("BEGIN")

    def begin_reading(self) -> None:
        self.execute("BEGIN TRANSACTION READ ONLY")

    def spell(self, relation: Relation) -> str:
        """With the database's name, which a schema may share."""
        return f"{quote(self._name)}.{super().spell(relation)}"

    def catalogue(self) -> list[Entry]:
        found = self.rows(
            """SELECT table_schema, table_name, table_type = 'BASE TABLE', table_comment
               FROM information_schema.tables WHERE table_catalog = current_database()"""
        )
        return [Entry(Relation(schema, name), schema == "main", *facts) for schema, name, *facts in found]

    def column_types(self, relation: Relation) -> dict[str, str]:
        return {name: kind for name, kind, *_ in self.rows(f"DESCRIBE {self.spell(relation)}")}

    def key(self, relation: Relation, name: str) -> Key:
        kind = self.column_types(relation)[name]
        return Key(cast(name, "BIGINT" if kind in _INTEGERS else "TEXT"), kind)

    def values(self, relation: Relation, names: Sequence[str]) -> list[Column]:
        types = self.column_types(relation)
        return [Column(quote(name), types[name]) for name in names]

    def add_key(self, relation: Relation, column: str) -> None:
        """DuckDB cannot alter a table that a user has indexed, so such a table goes without."""
        this = (
            f"database_name = current_database() AND schema_name = {literal(relation.schema)} "
            f"AND table_name = {literal(relation.name)}"
        )
        if self.rows(f"SELECT index_count FROM duckdb_tables() WHERE {this}") == [(0,)]:
            self.execute(f"ALTER TABLE {self.spell(relation)} ADD PRIMARY KEY ({quote(column)})")
