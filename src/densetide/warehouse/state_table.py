"""A state file's bytes as the rows of a table, in parts, since databases cap the size of one value."""

import io

import numpy as np
import pyarrow as pa

from densetide.core.state import State, read_state, write_state
from densetide.core.table import to_arrow_array
from densetide.warehouse.database import Database
from densetide.warehouse.names import Relation

PART_BYTES = 1 << 20
_PARTS_AT_ONCE = 128  # drivers also cap the bytes of one batch


class StateTable:
    def __init__(self, database: Database, relation: Relation, exists: bool) -> None:
        self._database, self._relation, self._exists = database, relation, exists
        self._name, self._stored = database.spell(relation), io.BytesIO()

    def load(self) -> State | None:
        if not self._exists:
            return None
        count = self._database.count(self._relation)
        for first in range(0, count, _PARTS_AT_ONCE):
            wanted = f"part >= {first} AND part < {first + _PARTS_AT_ONCE}"
            parts = self._database.query(f"SELECT part, data FROM {self._name} WHERE {wanted}")
            for row in np.argsort(parts["part"].to_pylist()):
                self._stored.write(parts["data"][row].as_buffer() or b"")
        return read_state(self._stored, f"the table {self._relation.name}")

    def save(self, state: State) -> None:
        file, database = io.BytesIO(), self._database
        write_state(state, file)
        if (content := file.getvalue()) == self._stored.getvalue():
            return
        if not self._exists:  # with no key, since an index stops DuckDB from freeing deleted rows
            database.create(self._relation, {"part": "BIGINT", "data": database.blob_type})
        database.allow_replication(self._relation, unique="part")
        database.execute(f"DELETE FROM {self._name}")
        ends = np.append(np.arange(0, len(content), PART_BYTES), len(content))
        count = len(ends) - 1
        data = pa.Array.from_buffers(pa.large_binary(), count, [None, *map(pa.py_buffer, (ends, content))])
        parts = pa.Table.from_arrays([to_arrow_array(np.arange(count)), data], ["part", "data"])
        for first in range(0, count, _PARTS_AT_ONCE):
            database.append(self._relation, parts.slice(first, _PARTS_AT_ONCE))
