"""JSON Lines and JSON messages. PyArrow parses a run whose records are alike; ``json`` parses the rest."""

import json
from collections.abc import Sequence
from typing import Any

import numpy as np
import pyarrow as pa

from densetide.io.arrays import from_bytes, whole
from densetide.io.chunk import Chunk, locate
from densetide.io.header import describe_missing, match_columns
from densetide.io.lines import Run
from densetide.io.numbers import spell_exactly
from densetide.io.rows import Layout, Where


class _Number(str):
    """A JSON number as it was typed, so that a long id keeps its digits."""


_DECODER = json.JSONDecoder(parse_float=_Number, parse_int=_Number, parse_constant=_Number, strict=False)


class JsonParser:
    whole_records = staticmethod(len)

    def __init__(self, source: str, layout: Layout) -> None:
        self.source = source
        self.layout = layout
        self._names = layout.names
        self._seen: set[str] = set()

    def parse(self, run: Run) -> Chunk:
        if columns := self._read_alike(run):
            return Chunk(columns, locate(self.source, "line", range(run.line, run.line + run.count)))
        lines = run.data.split(b"\n")
        filled = [index for index, line in enumerate(lines) if line.strip()]
        where = locate(self.source, "line", np.array(filled, np.int64) + run.line)
        return self.parse_records([lines[index] for index in filled], where)

    def _read_alike(self, run: Run) -> dict[str, pa.Array] | None:
        from pyarrow import json as arrow_json

        data = run.data
        # Two objects on one line and one on two would keep the count; so each line must be {...}.
        if data.count(b"}\n{") + data.count(b"}\r\n{") != run.count - 1:
            return None
        try:
            first = _load(data[: data.index(b"\n")])
            keys = self._match(tuple(first))
            if len(keys) < len(self._names):
                return None
            schema = pa.schema({key: self._type(name, first[key]) for name, key in keys.items()})
            table = arrow_json.read_json(
                pa.BufferReader(data),
                arrow_json.ReadOptions(use_threads=False, block_size=len(data) + 1),
                arrow_json.ParseOptions(explicit_schema=schema, unexpected_field_behavior="ignore"),
            )
            table.validate(full=True)
        except ValueError:
            return None
        for key in keys.values():  # a null may stand for a key that is spelled another way
            if table[key].null_count and data.count(f'"{key}"'.encode()) != run.count:
                return None
        if table.num_rows != run.count:
            return None
        self._seen.update(keys)
        return {name: whole(table[key]) for name, key in keys.items()}

    def _type(self, name: str, value: Any) -> pa.DataType:
        if type(value) is str:
            return pa.string()
        return pa.int64() if name == self.layout.id else pa.float64()

    def _match(self, keys: tuple[str, ...]) -> dict[str, str]:
        return {name: keys[index] for name, index in match_columns(keys, self._names, "the keys").items()}

    def parse_records(self, records: Sequence[bytes], where: Where) -> Chunk:
        cells: dict[str, list[bytes]] = {name: [] for name in self._names}
        shapes: dict[tuple[str, ...], dict[str, str]] = {}
        broken = {}
        for row, text in enumerate(records):
            record, keys = {}, {}
            try:
                record = _load(text)
                if (shape := tuple(record)) not in shapes:
                    shapes[shape] = self._match(shape)
                keys = shapes[shape]
            except ValueError as error:
                broken[row] = str(error)
            for name, column in cells.items():
                value = record[keys[name]] if name in keys else None
                if isinstance(value, dict | list):
                    broken[row] = f"column {name!r} holds a list or an object, not one value"
                column.append(self._spell(name, value).encode(errors="surrogatepass"))
        self._seen.update(name for keys in shapes.values() for name in keys)
        found = list(dict.fromkeys(key for shape in shapes for key in shape))
        absent = {name: describe_missing(found, [name]) for name in cells if name not in self._seen}
        return Chunk({name: from_bytes(column) for name, column in cells.items()}, where, broken, absent)

    def _spell(self, name: str, value: Any) -> str:
        if isinstance(value, _Number):  # pandas writes the integers of a column with gaps as 7.0
            return value.removesuffix(".0") if name == self.layout.id else spell_exactly(value)
        if isinstance(value, bool):
            return str(value).lower()
        return value if isinstance(value, str) else ""


def _load(text: bytes) -> dict[str, Any]:
    try:
        record = _DECODER.decode(text.decode(errors="surrogateescape").lstrip("\ufeff"))
    except (ValueError, RecursionError):
        record = None
    if not isinstance(record, dict):
        hint = "; if the text is not UTF-8, give --encoding" if b"\0" in text else ""
        raise ValueError(f"this is not one whole JSON object, as each line or message must be{hint}")
    return record
