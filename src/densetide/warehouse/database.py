"""What a refresh needs from a database. Each kind of database fills in its driver and its dialect."""

from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from typing import Any, NamedTuple

import pyarrow as pa

from densetide.warehouse.names import Entry, Relation, literal, quote

#: The comment on each table that we make. A table without it is never written to.
SIGNATURE = "Kept by densetide"
STAGE = "densetide_stage"


class DriverError(Exception):
    """The database or its driver failed. The text may hold a password."""


class BusyError(Exception):
    """Another connection holds the lock that a refresh needs."""


class Column(NamedTuple):
    """How to read a column of the source: an expression, and the SQL type of its values."""

    sql: str
    type: str


class Key(NamedTuple):
    """The source's key. Ids travel as integers or as text, and are stored in the key's own type."""

    column: Column
    type: str
    decoder: str | None = None  # the function that undoes ``column``, if a cast does not

    def encode(self, ids: pa.Array) -> pa.Array:
        """Text keys that all read as integers are held as integers, and must go back as text."""
        return ids if self.column.type == "BIGINT" else ids.cast(pa.large_string())

    def decode(self, sql: str) -> str:
        return f"{self.decoder}({sql})" if self.decoder else f"CAST({sql} AS {self.type})"


class Database(ABC):
    """One connection. Closing it without ``COMMIT`` undoes everything."""

    moment_type, blob_type, list_type = "TIMESTAMPTZ", "BYTEA", "BIGINT[]"
    list_form = "[{}]"  # text that casts to ``list_type``
    key_constraint = "PRIMARY KEY"

    @abstractmethod
    def execute(self, sql: str) -> None: ...

    @abstractmethod
    def query(self, sql: str) -> pa.Table: ...

    @abstractmethod
    def append(self, relation: Relation, rows: pa.Table) -> None:
        """Add rows that have the table's own names and types."""

    @abstractmethod
    def staged(self, rows: pa.Table) -> AbstractContextManager[None]:
        """Inside the block, SQL can read these rows as the table ``STAGE``."""

    @abstractmethod
    def close(self) -> None: ...

    @abstractmethod
    def begin(self, source: Relation) -> None:
        """Start a transaction that sees one snapshot and shuts out other refreshes, or raise BusyError."""

    @abstractmethod
    def catalogue(self) -> list[Entry]: ...

    @abstractmethod
    def column_types(self, relation: Relation) -> dict[str, str]: ...

    @abstractmethod
    def key(self, relation: Relation, name: str) -> Key: ...

    @abstractmethod
    def values(self, relation: Relation, names: Sequence[str]) -> list[Column]:
        """Read numbers and dates as they are, and all else as text for the common reader to judge."""

    @abstractmethod
    def digest(self, stamp: str, values: Sequence[Column]) -> list[Column]:
        """Short columns that change when a row's stamp or its values do."""

    def spell(self, relation: Relation) -> str:
        return ".".join(map(quote, relation))

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.query(sql).columns), strict=True))

    def select(self, columns: Sequence[Column], relation: Relation, condition: str = "TRUE") -> pa.Table:
        return self.query(self._selection(columns, relation, condition))

    def _selection(self, columns: Sequence[Column], relation: Relation, condition: str) -> str:
        listed = ", ".join(f"{column.sql} AS c{at}" for at, column in enumerate(columns))
        return f"SELECT {listed} FROM {self.spell(relation)} WHERE {condition}"

    def create(self, relation: Relation, columns: dict[str, str]) -> None:
        self.execute(f"CREATE TABLE {self.spell(relation)} ({declare(columns)})")
        self.execute(f"COMMENT ON TABLE {self.spell(relation)} IS {literal(SIGNATURE)}")


def declare(columns: dict[str, str]) -> str:
    return ", ".join(f"{quote(name)} {kind}" for name, kind in columns.items())


def cast(name: str, kind: str) -> Column:
    return Column(f"CAST({quote(name)} AS {kind})", kind)
