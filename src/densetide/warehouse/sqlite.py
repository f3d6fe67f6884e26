"""SQLite, where each value has a type of its own, so the data says how a column must be read."""

from collections.abc import Sequence
from pathlib import Path

import pyarrow as pa

from densetide.warehouse.adbc import AdbcDatabase
from densetide.warehouse.child_driver import ChildDriver
from densetide.warehouse.database import SIGNATURE, BusyError, Column, DriverError, Key, cast, declare
from densetide.warehouse.names import Entry, Relation, literal, quote

_COMMENT = f"/* {SIGNATURE} */"
_EXAMPLES = {"BIGINT": "0", "REAL": "0.0", "TEXT": "''"}


class Sqlite(AdbcDatabase):
    integer_type, moment_type, blob_type = "INTEGER", "TEXT", "BLOB"
    moment_form = "%Y-%m-%d %H:%M:%S.%f"
    integers_type = floats_type = "TEXT"
    blob_length = "length"
    most_columns = 2000

    def __init__(self, path: Path) -> None:
        super().__init__(ChildDriver("adbc_driver_sqlite", f"{path.resolve().as_uri()}?mode=rw"))

    def _wait_for_locks(self, seconds: int) -> None:
        self.query(f"PRAGMA busy_timeout = {1000 * seconds}")

    def _home(self, relation: Relation) -> dict[str, str]:
        return {"target_catalog": relation.schema}

    def begin(self) -> None:
        self._begin("IMMEDIATE")

    def begin_reading(self) -> None:
        self._begin("DEFERRED")

    def _begin(self, mode: str) -> None:
        self._wait_for_locks(0)
        try:
            self.execute(f"BEGIN {mode}")
            self.query("PRAGMA schema_version")  # the first read takes the lock that a reader needs
        except DriverError as error:
            raise BusyError if "database is locked" in str(error) else error from None
        self._wait_for_locks(60)  # a commit must outwait readers

    def catalogue(self) -> list[Entry]:
        found = self.rows(
            f"""SELECT name, type = 'table', instr(sql, {literal(_COMMENT)})
                FROM sqlite_master WHERE type IN ('table', 'view')"""
        )
        return [
            Entry(Relation("main", name), True, bool(is_table), SIGNATURE if signed else None)
            for name, is_table, signed in found
        ]

    def column_types(self, relation: Relation) -> dict[str, str]:
        return dict(self.rows(f"SELECT name, type FROM pragma_table_xinfo({literal(relation.name)})"))

    def _first(self, sql: str, relation: Relation, condition: str) -> str | None:
        found = self.rows(f"SELECT {sql} FROM {self.spell(relation)} WHERE {condition} LIMIT 1")
        return found[0][0] if found else None

    def _is_rowid(self, relation: Relation, name: str) -> bool:
        """Any other primary key has an index."""
        table = literal(relation.name)
        return self.rows(
            f"""SELECT name FROM pragma_table_info({table}) WHERE pk AND type = 'INTEGER'
                AND NOT EXISTS (SELECT 1 FROM pragma_index_list({table}) WHERE origin = 'pk')"""
        ) == [(name,)]

    def key(self, relation: Relation, name: str) -> Key:
        key = quote(name)
        if self._is_rowid(relation, name):  # which holds only integers, and so needs no scan
            return Key(Column(key, "BIGINT"), "INTEGER")
        declared = "integer" if "INT" in self.column_types(relation)[name].upper() else "text"
        kind = self._first(f"typeof({key})", relation, f"{key} IS NOT NULL") or declared
        if other := self._first(f"typeof({key})", relation, f"typeof({key}) NOT IN ('{kind}', 'null')"):
            raise ValueError(
                f"{relation.name}, column {name!r}: the keys mix {kind} and {other} values; "
                "cluster a view that casts them to one type"
            )
        return _key(key, kind)

    def declared_key(self, relation: Relation, name: str) -> Key:
        return _key(quote(name), self.column_types(relation)[name].lower())

    def values(self, relation: Relation, names: Sequence[str]) -> list[Column]:
        """A cast would turn any word into 0, so a column that holds text is read as text."""
        wordy = {name: f"+{quote(name)} >= ''" for name in names}  # text and blobs sort after all numbers
        texts = set()
        while wordy:
            which = " ".join(f"WHEN {test} THEN {literal(name)}" for name, test in wordy.items())
            if (name := self._first(f"CASE {which} END", relation, f"CASE {which} END NOT NULL")) is None:
                break
            texts.add(name)
            del wordy[name]
        return [_as_text(quote(name)) if name in texts else cast(name, "REAL") for name in names]

    def add_key(self, relation: Relation, column: str) -> None:
        """SQLite cannot add a primary key, but a unique index serves as one."""
        if not self.rows(f"SELECT name FROM pragma_table_info({literal(relation.name)}) WHERE pk"):
            index = quote(f"{relation.name}_densetide_key")
            self.execute(
                f"CREATE UNIQUE INDEX IF NOT EXISTS {index} ON {quote(relation.name)} ({quote(column)})"
            )

    def select(self, columns: Sequence[Column], relation: Relation) -> pa.Table:
        """The driver takes each type from the first rows, which may all be NULL; so an example leads."""
        examples = ", ".join(f"{_EXAMPLES[column.type]} AS c{at}" for at, column in enumerate(columns))
        return self.query(f"SELECT {examples} UNION ALL {self._selection(columns, relation)}")[1:]

    def create(self, relation: Relation, columns: dict[str, str], key: Sequence[str] = ()) -> None:
        self.execute(f"CREATE TABLE {self.spell(relation)} ({_COMMENT} {declare(columns, key)})")

    def sign(self, relation: Relation) -> None:
        """The comment is part of the table's definition, which cannot be changed."""


def _key(key: str, kind: str) -> Key:
    """``kind`` is as ``typeof`` says it."""
    return {
        "integer": Key(Column(key, "BIGINT"), "INTEGER"),
        "text": Key(Column(key, "TEXT"), "TEXT"),
        "real": Key(Column(f"nullif(quote({key}), 'NULL')", "TEXT"), "REAL"),
        "blob": Key(Column(f"hex({key})", "TEXT"), "BLOB", "unhex"),
    }[kind]


def _as_text(sql: str) -> Column:
    """A plain cast may drop a real's last digits."""
    return Column(f"iif(typeof({sql}) = 'real', printf('%!.17e', {sql}), CAST({sql} AS TEXT))", "TEXT")
