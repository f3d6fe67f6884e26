"""A model's parts as the rows of a table. Databases cap the size of one value, so a long part takes several.

In format 1 the table had only ``part`` and ``data``, and held the bytes of one state file.
"""

import io
from collections.abc import Iterable, Iterator
from itertools import groupby
from operator import itemgetter

import numpy as np
import pyarrow as pa

from densetide.core.state import State, read_state
from densetide.core.table import to_arrow_array
from densetide.io.arrays import from_bytes, from_texts
from densetide.model.parts import Edit, Key
from densetide.warehouse.database import STAGE, Database
from densetide.warehouse.keyed_table import staged
from densetide.warehouse.names import Relation, literal

PART_BYTES = 1 << 20  # in one row
BATCH_BYTES = 1 << 26  # in one statement, as drivers cap that too


class StateTable:
    """A ``Store`` inside a transaction. Whoever began the transaction commits it."""

    def __init__(self, database: Database, relation: Relation, exists: bool) -> None:
        self.name = f"the table {relation.name}"
        self._database, self._relation, self._table = database, relation, database.spell(relation)
        self._exists = exists
        self._size: int | None = None
        self.has_parts = exists and "kind" in database.column_types(relation)

    def read(self, kind: str, first: int = 0, last: int = 2**62) -> Iterator[tuple[int, bytes]]:
        if not self.has_parts:
            return
        for low, high in self._batches(kind, first, last):
            rows = self._database.rows(f"SELECT number, part, data FROM {self._range(kind, low, high)}")
            for number, pieces in groupby(sorted(rows, key=itemgetter(0, 1)), itemgetter(0)):
                yield number, b"".join(data or b"" for _, _, data in pieces)

    def _batches(self, kind: str, first: int, last: int) -> Iterator[tuple[int, int]]:
        """Ranges of numbers that each hold about a batch."""
        if first == last or (self._size is not None and self._size <= BATCH_BYTES):
            yield first, last
            return
        total = 0
        for number, size in sorted(
            self._database.rows(f"SELECT number, bytes FROM {self._range(kind, first, last)}")
        ):
            if total >= BATCH_BYTES and number > first:
                yield first, number - 1
                first, total = number, 0
            total += size
        if total:
            yield first, last

    def _range(self, kind: str, first: int, last: int) -> str:
        return f"{self._table} WHERE kind = {literal(kind)} AND number BETWEEN {first:d} AND {last:d}"

    def size(self) -> int:
        if self._size is None:
            length = "bytes" if self.has_parts else f"{self._database.blob_length}(data)"
            total = f"CAST(coalesce(sum({length}), 0) AS BIGINT)"
            self._size = int(self._database.rows(f"SELECT {total} FROM {self._table}")[0][0])
        return self._size

    def read_format_1(self) -> State | None:
        if self.has_parts or not self._exists:
            return None
        file, at_once = io.BytesIO(), BATCH_BYTES // PART_BYTES
        for first in range(0, self._database.count(self._relation), at_once):
            wanted = f"part >= {first} AND part < {first + at_once}"
            parts = self._database.rows(f"SELECT part, data FROM {self._table} WHERE {wanted}")
            file.writelines(data or b"" for _, data in sorted(parts, key=itemgetter(0)))
        return read_state(file, self.name)

    def commit(self, edits: Iterable[Edit]) -> None:
        self._prepare()
        self._size = None
        batch: dict[Key, bytes] = {}
        total = 0
        for key, data in edits:
            batch[key] = data or b""
            total += len(batch[key])
            if total >= BATCH_BYTES:
                self._write(batch)
                batch, total = {}, 0
        if batch:
            self._write(batch)

    def _prepare(self) -> None:
        database, relation = self._database, self._relation
        columns = {"part": "BIGINT", "data": database.blob_type}
        columns |= {"kind": "TEXT", "number": "BIGINT", "bytes": "BIGINT"}
        key = ("kind", "number", "part") if database.indexes_parts else ()
        if not self._exists:
            database.create(relation, columns, key)
        elif not self.has_parts:
            database.remake(relation, columns, key)
        self._exists = self.has_parts = True

    def _write(self, parts: dict[Key, bytes]) -> None:
        """An empty part is removed."""
        with staged(self._database, _key_table(list(parts))):
            self._database.execute(
                f"DELETE FROM {self._table} WHERE (kind, number) IN (SELECT c0, c1 FROM {STAGE})"
            )
        rows = [
            (key, place, data[start : start + PART_BYTES])
            for key, data in parts.items()
            for place, start in enumerate(range(0, len(data), PART_BYTES))
        ]
        if rows:
            keys, places, pieces = zip(*rows, strict=True)
            columns = [_integers(places), from_bytes(pieces), *_key_table(keys).columns]
            columns.append(_integers(map(len, pieces)))
            names = ["part", "data", "kind", "number", "bytes"]
            self._database.append(self._relation, pa.Table.from_arrays(columns, names))


def _key_table(keys: Iterable[Key]) -> pa.Table:
    kinds, numbers = zip(*keys, strict=True)
    return pa.Table.from_arrays([from_texts(kinds), _integers(numbers)], Key._fields)


def _integers(values: Iterable[int]) -> pa.Array:
    return to_arrow_array(np.fromiter(values, np.int64))
