"""PostgreSQL."""

import hashlib
import os
from collections.abc import Sequence

import pyarrow as pa

from densetide.warehouse.adbc import AdbcDatabase, Driver
from densetide.warehouse.database import BusyError, Column, Key, cast, primary_key
from densetide.warehouse.names import Entry, Relation, literal, quote

_SETTINGS = {
    "TimeZone": "UTC",  # these four make values read the same under any server's defaults
    "DateStyle": "ISO",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "tcp_keepalives_idle": "60",  # a client that vanishes soon loses its lock
    "jit": "off",  # compiling takes longer than these plain scans
}
_HAS_NO_KEY = "NOT EXISTS (SELECT FROM pg_index WHERE indrelid = c.oid AND indisprimary)"


class Postgres(AdbcDatabase):
    list_form = "{{{}}}"
    most_columns = 1017  # a row must fit in a page of 8 kB
    longest_name = 63

    def __init__(self, url: str) -> None:
        if "connect_timeout=" not in url and "PGCONNECT_TIMEOUT" not in os.environ:
            url += f"{'&' if '?' in url else '?'}connect_timeout=30"
        super().__init__(Driver("adbc_driver_postgresql", url))

    def begin(self) -> None:
        """A pooler may send each statement outside a transaction to another server, so all come inside.

        Each statement takes its own snapshot. An older one would hide the commit of the run that we
        waited for, and would show a table that has since been truncated and filled again as empty.
        """
        self._begin("READ COMMITTED")

    def begin_reading(self) -> None:
        self._begin("REPEATABLE READ READ ONLY")

    def _begin(self, mode: str) -> None:
        self.execute(f"BEGIN ISOLATION LEVEL {mode}")
        for setting, value in _SETTINGS.items():
            self.execute(f"SET LOCAL {setting} = {literal(value)}")

    def lock(self, source: Relation) -> None:
        """The lock ends with the transaction, so it is safe behind a connection pooler."""
        name = hashlib.sha256(f"densetide {self.spell(source)}".encode()).digest()
        if not self.rows(f"SELECT pg_try_advisory_xact_lock({int.from_bytes(name[:7])})")[0][0]:
            raise BusyError

    def select(self, columns: Sequence[Column], relation: Relation) -> pa.Table:
        """Lock what the query reads in ACCESS SHARE mode before its snapshot, so as to outwait a TRUNCATE.

        Planning locks every partition, child and table under a view. LOCK TABLE would too, but it refuses
        materialized views, foreign tables, and users who may read only some columns.
        """
        self.execute(f"EXPLAIN {self._selection(columns, relation)}")
        return super().select(columns, relation)

    def catalogue(self) -> list[Entry]:
        found = self.rows(
            """SELECT nspname::text, relname::text, pg_table_is_visible(c.oid), relkind = 'r',
                      obj_description(c.oid, 'pg_class')
               FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
               WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
                 AND nspname NOT IN ('pg_catalog', 'information_schema')"""
        )
        return [Entry(Relation(schema, name), *facts) for schema, name, *facts in found]

    def _attributes(self, relation: Relation, fact: str) -> dict[str, str]:
        return dict(
            self.rows(
                f"""SELECT attname::text, {fact} FROM pg_attribute JOIN pg_type t ON t.oid = atttypid
                    WHERE attrelid = {literal(self.spell(relation))}::regclass
                      AND attnum > 0 AND NOT attisdropped ORDER BY attnum"""
            )
        )

    def column_types(self, relation: Relation) -> dict[str, str]:
        return self._attributes(relation, "format_type(atttypid, atttypmod)")

    def key(self, relation: Relation, name: str) -> Key:
        kind = self.column_types(relation)[name]
        return Key(cast(name, "BIGINT" if kind in ("smallint", "integer", "bigint") else "TEXT"), kind)

    def values(self, relation: Relation, names: Sequence[str]) -> list[Column]:
        categories = self._attributes(relation, "typcategory::text")
        kinds = {"N": "DOUBLE PRECISION", "D": "TIMESTAMPTZ"}
        return [cast(name, kinds.get(categories[name], "TEXT")) for name in names]

    def _may_alter(self, relation: Relation, condition: str = "TRUE") -> bool:
        """Whether the table is the user's own, and its row ``c`` of pg_class meets the condition."""
        return self.rows(
            f"""SELECT pg_has_role(relowner, 'USAGE') AND {condition}
                FROM pg_class c WHERE oid = {literal(self.spell(relation))}::regclass"""
        )[0][0]

    def add_key(self, relation: Relation, column: str) -> None:
        if self._may_alter(relation, _HAS_NO_KEY):
            self.execute(f"ALTER TABLE {self.spell(relation)} ADD PRIMARY KEY ({quote(column)})")

    def allow_replication(self, relation: Relation) -> None:
        if self._may_alter(relation, f"relreplident = 'd' AND {_HAS_NO_KEY}"):
            self.execute(f"ALTER TABLE {self.spell(relation)} REPLICA IDENTITY FULL")

    def remake(self, relation: Relation, columns: dict[str, str], key: Sequence[str]) -> None:
        """In place, so that its grants and publications last, and a reader that began earlier sees its rows."""
        table, present = self.spell(relation), self.column_types(relation)
        if not self._may_alter(relation):
            raise ValueError(
                f"{relation.name} needs more columns for this version of densetide, "
                "so the table's owner must make this run"
            )
        old_keys = self.rows(
            f"SELECT conname::text FROM pg_constraint WHERE conrelid = {literal(table)}::regclass AND contype = 'p'"
        )
        changes = [f"DROP CONSTRAINT {quote(name)}" for (name,) in old_keys]
        changes += [f"ADD {quote(name)} {kind}" for name, kind in columns.items() if name not in present]
        self.execute(f"ALTER TABLE {table} REPLICA IDENTITY FULL")  # a published table must have one
        self.execute(f"DELETE FROM {table}")
        self.execute(
            f"ALTER TABLE {table} {', '.join(changes)}, ADD {primary_key(key)}, REPLICA IDENTITY DEFAULT"
        )

    def sign(self, relation: Relation) -> None:
        if self._may_alter(relation):
            super().sign(relation)

    def create(self, relation: Relation, columns: dict[str, str], key: Sequence[str] = ()) -> None:
        if len(relation.name.encode()) > self.longest_name:
            raise ValueError(
                f"PostgreSQL would cut the name {relation.name} short; cluster a view with a shorter name"
            )
        super().create(relation, columns, key)
        for name, kind in columns.items():
            if kind == self.blob_type:  # coordinates hardly compress, and trying is slow
                self.execute(f"ALTER TABLE {self.spell(relation)} ALTER {quote(name)} SET STORAGE EXTERNAL")
