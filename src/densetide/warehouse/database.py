"""What a refresh needs from a database. Each kind of database fills in its driver and its dialect."""

import sys
from abc import ABC, abstractmethod
from collections.abc import Sequence
from contextlib import AbstractContextManager
from datetime import UTC, datetime
from typing import Any, NamedTuple

import pyarrow as pa

from densetide.warehouse.names import Entry, Relation, literal, quote

#: The comment on each table that we make.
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

    def encode(self, rows: pa.Table) -> pa.Table:
        """Rows whose first column is ids. Text keys that all read as integers are held as integers."""
        try:
            ids = rows[0].cast(pa.int64() if self.column.type == "BIGINT" else pa.large_string())
        except pa.ArrowInvalid:
            raise ValueError(
                f"the table's key is now of type {self.type}, which the ids of that run do not fit; "
                "nothing was changed"
            ) from None
        return rows.set_column(0, "id", ids)

    def decode(self, sql: str) -> str:
        return f"{self.decoder}({sql})" if self.decoder else f"CAST({sql} AS {self.type})"


class Database(ABC):
    """One connection. Closing it without ``COMMIT`` undoes everything."""

    integer_type, moment_type, blob_type = "BIGINT", "TIMESTAMPTZ", "BYTEA"
    moment_form = "%Y-%m-%d %H:%M:%S.%f+00"  # text that casts to a moment, in UTC
    integers_type, floats_type = "BIGINT[]", "DOUBLE PRECISION[]"
    list_form = "[{}]"  # text that casts to those two
    most_columns = sys.maxsize  # that one row of numbers can have
    longest_name = sys.maxsize  # in bytes
    blob_length = "octet_length"
    indexes_parts = True  # whether the state has a primary key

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
    def begin(self) -> None:
        """Start the transaction, before any query. May raise BusyError."""

    @abstractmethod
    def begin_reading(self) -> None:
        """Start a transaction that sees one moment, and takes no write lock. May raise BusyError."""

    def lock(self, source: Relation) -> None:  # noqa: B027
        """Shut out other refreshes of this table, or raise BusyError. In a file, ``begin`` has done so."""

    @abstractmethod
    def catalogue(self) -> list[Entry]: ...

    @abstractmethod
    def column_types(self, relation: Relation) -> dict[str, str]: ...

    @abstractmethod
    def key(self, relation: Relation, name: str) -> Key: ...

    def declared_key(self, relation: Relation, name: str) -> Key:
        """The key of a table that we made, which may be empty."""
        return self.key(relation, name)

    @abstractmethod
    def values(self, relation: Relation, names: Sequence[str]) -> list[Column]:
        """Read numbers and dates as they are, and all else as text for the common reader to judge."""

    @abstractmethod
    def add_key(self, relation: Relation, column: str) -> None:
        """Make the column a key that other tables can refer to, unless it is one."""

    def spell(self, relation: Relation) -> str:
        return ".".join(map(quote, relation))

    def moment(self, time: datetime) -> str:
        return time.astimezone(UTC).strftime(self.moment_form)

    def rows(self, sql: str) -> list[tuple[Any, ...]]:
        return list(zip(*(column.to_pylist() for column in self.query(sql).columns), strict=True))

    def count(self, relation: Relation) -> int:
        return self.rows(f"SELECT count(*) FROM {self.spell(relation)}")[0][0]

    def select(self, columns: Sequence[Column], relation: Relation) -> pa.Table:
        """Every row, as of one moment."""
        return self.query(self._selection(columns, relation))

    def _selection(self, columns: Sequence[Column], relation: Relation) -> str:
        listed = ", ".join(f"{column.sql} AS c{at}" for at, column in enumerate(columns))
        return f"SELECT {listed} FROM {self.spell(relation)}"

    def create(self, relation: Relation, columns: dict[str, str], key: Sequence[str] = ()) -> None:
        self.execute(f"CREATE TABLE {self.spell(relation)} ({declare(columns, key)})")
        self.sign(relation)

    def drop(self, relation: Relation) -> None:
        self.execute(f"DROP TABLE {self.spell(relation)}")

    def remake(self, relation: Relation, columns: dict[str, str], key: Sequence[str]) -> None:
        """Empty a table, and give it more columns and another key."""
        self.drop(relation)
        self.create(relation, columns, key)

    def sign(self, relation: Relation) -> None:
        self.execute(f"COMMENT ON TABLE {self.spell(relation)} IS {literal(SIGNATURE)}")

    def allow_replication(self, relation: Relation) -> None:  # noqa: B027
        """Let rows be deleted from a table that has no key, even if the table is replicated."""


def declare(columns: dict[str, str], key: Sequence[str]) -> str:
    declared = [f"{quote(name)} {kind}" for name, kind in columns.items()]
    return ", ".join([*declared, primary_key(key)] if key else declared)


def primary_key(columns: Sequence[str]) -> str:
    return f"PRIMARY KEY ({', '.join(map(quote, columns))})"


def cast(name: str, kind: str) -> Column:
    return Column(f"CAST({quote(name)} AS {kind})", kind)
