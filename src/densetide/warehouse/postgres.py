"""PostgreSQL."""

import hashlib
import os
from collections.abc import Sequence

from densetide.warehouse.adbc import AdbcDatabase
from densetide.warehouse.database import SIGNATURE, BusyError, Column, Key, cast
from densetide.warehouse.names import Entry, Relation, literal, quote

_LONGEST_NAME = 63
_SETTINGS = {
    "TimeZone": "UTC",  # these four make values read the same under any server's defaults
    "DateStyle": "ISO",
    "extra_float_digits": "3",
    "standard_conforming_strings": "on",
    "tcp_keepalives_idle": "60",  # a client that vanishes soon loses its lock
    "jit": "off",  # compiling takes longer than these plain scans
}


class Postgres(AdbcDatabase):
    list_form = "{{{}}}"

    def __init__(self, url: str) -> None:
        if "connect_timeout=" not in url and "PGCONNECT_TIMEOUT" not in os.environ:
            url += f"{'&' if '?' in url else '?'}connect_timeout=30"
        super().__init__("adbc_driver_postgresql", url)

    def begin(self, source: Relation) -> None:
        """The lock ends with the transaction, so it is safe behind a connection pooler."""
        name = hashlib.sha256(f"densetide {self.spell(source)}".encode()).digest()
        self.execute("BEGIN ISOLATION LEVEL REPEATABLE READ")
        if not self.rows(f"SELECT pg_try_advisory_xact_lock({int.from_bytes(name[:7])})")[0][0]:
            raise BusyError
        for setting, value in _SETTINGS.items():
            self.execute(f"SET LOCAL {setting} = {literal(value)}")

    def catalogue(self) -> list[Entry]:
        found = self.rows(
            f"""SELECT nspname::text, relname::text, pg_table_is_visible(c.oid),
                       obj_description(c.oid, 'pg_class') = {literal(SIGNATURE)}
                FROM pg_class c JOIN pg_namespace n ON n.oid = relnamespace
                WHERE relkind IN ('r', 'p', 'v', 'm', 'f') AND relpersistence <> 't'
                  AND nspname NOT IN ('pg_catalog', 'information_schema')"""
        )
        return [Entry(Relation(schema, name), visible, bool(ours)) for schema, name, visible, ours in found]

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

    def digest(self, stamp: str, values: Sequence[Column]) -> list[Column]:
        listed = ", ".join([quote(stamp), *(column.sql for column in values)])
        return [Column(f"hash_record_extended(ROW({listed}), 0)", "BIGINT")]

    def create(self, relation: Relation, columns: dict[str, str]) -> None:
        if len(relation.name.encode()) > _LONGEST_NAME:
            raise ValueError(
                f"PostgreSQL would cut the name {relation.name} short; cluster a view with a shorter name"
            )
        super().create(relation, columns)
        for name, kind in columns.items():
            if kind == self.blob_type:  # coordinates hardly compress, and trying is slow
                self.execute(f"ALTER TABLE {self.spell(relation)} ALTER {quote(name)} SET STORAGE EXTERNAL")
