"""Tables as the bytes of CSV or JSON Lines, built a column at a time."""

import gzip
import json

import pyarrow as pa
import pyarrow.compute as pc

from densetide.io.arrays import from_texts, is_text, literal, matches, text_buffers, whole
from densetide.io.formats import extension, named_format
from densetide.io.ids import guard_formulas

_TEXT = pa.large_string()


class TextEncoder:
    """Encodes for one path. Each piece of a ``.gz`` is whole, so a file may be cut between pieces."""

    def __init__(self, path: str) -> None:
        self._is_json = named_format(path) == "jsonl"
        self._delimiter = "\t" if extension(path) == ".tsv" else ","
        self._is_zipped = path.lower().endswith(".gz")

    def header(self, schema: pa.Schema) -> bytes:
        names = _csv_cells(from_texts(schema.names)).to_pylist()
        return self._pack(b"" if self._is_json else f"{self._delimiter.join(names)}\n".encode())

    def rows(self, table: pa.Table) -> bytes:
        if self._is_json or not table.num_rows:
            return self._pack(encode_json_lines(table))
        cells = [_csv_cells(whole(column)) for column in table.columns]
        cells[-1] = _concat(cells[-1], "\n")
        lines = pc.binary_join_element_wise(*cells, literal(self._delimiter), null_handling="replace")
        return self._pack(_bytes(lines))

    def _pack(self, data: bytes) -> bytes:
        return gzip.compress(data, compresslevel=1, mtime=0) if self._is_zipped else data


def encode_json_lines(table: pa.Table) -> bytes:
    """One object a row. NaN and infinities become null, since JSON has no such numbers."""
    if not table.num_rows:
        return b""
    parts: list[pa.Array | str] = []
    for name, column in zip(table.schema.names, table.columns, strict=True):
        parts += [f"{',' if parts else '{'}{json.dumps(name)}:", _json_values(whole(column))]
    return _bytes(_concat(*parts, "}\n"))


def _csv_cells(array: pa.Array) -> pa.Array:
    if _is_list(array.type):
        return _csv_cells(_join_items(array, _plain(array.values), " "))
    text = _plain(array)
    if is_text(array.type) and matches(text, r"""^['=+\-@]|[,"\t\r\n]""").any():
        text = guard_formulas(text)
        quoted = _concat('"', pc.replace_substring(text, '"', '""'), '"')
        return pc.if_else(pc.match_substring_regex(text, r'[,"\t\r\n]'), quoted, text)
    return text


def _json_values(array: pa.Array) -> pa.Array:
    kind, null = array.type, literal("null")
    if _is_list(kind):
        text = _concat("[", _join_items(array, _json_values(array.values), ","), "]")
    elif pa.types.is_floating(kind):
        text = pc.if_else(pc.is_finite(array), _plain(array), null)
    elif pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        text = _plain(array)
    elif matches(text := _plain(array), r'["\\\x00-\x1f]').any():
        text = from_texts([json.dumps(cell, ensure_ascii=False) for cell in text.to_pylist()])
    else:
        text = _concat('"', text, '"')
    return pc.if_else(array.is_valid(), text, null) if array.null_count else text


def _plain(array: pa.Array) -> pa.Array:
    text = array.cast(_TEXT)
    if pa.types.is_timestamp(array.type):
        return pc.replace_substring(text, " ", "T")
    if pa.types.is_floating(array.type):
        return pc.if_else(pc.is_nan(array), literal(""), text)
    return text


def _is_list(kind: pa.DataType) -> bool:
    return pa.types.is_list(kind) or pa.types.is_large_list(kind) or pa.types.is_fixed_size_list(kind)


def _join_items(lists: pa.Array, items: pa.Array, separator: str) -> pa.Array:
    if pa.types.is_fixed_size_list(lists.type):
        size = lists.type.list_size
        texts = pa.FixedSizeListArray.from_arrays(items, size).slice(lists.offset, len(lists))
    else:
        texts = type(lists).from_arrays(lists.offsets, items)
    return pc.binary_join(texts.cast(pa.large_list(_TEXT)), literal(separator))


def _concat(*parts: pa.Array | str) -> pa.Array:
    operands = [literal(part) if isinstance(part, str) else part for part in (*parts, "")]
    return pc.binary_join_element_wise(*operands, null_handling="replace")


def _bytes(lines: pa.Array) -> bytes:
    bounds, data = text_buffers(lines)
    return data[bounds[0] : bounds[-1]].tobytes()
