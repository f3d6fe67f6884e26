"""The tables that we hand to users."""

import html
from collections import namedtuple
from collections.abc import Iterator
from typing import Any

import numpy as np
import pyarrow as pa

_SHOWN_ROWS, _SHOWN_COLUMNS = 10, 14


def to_arrow_array(values: np.ndarray) -> pa.Array:
    """Numbers and flags go by buffer: ``pa.array`` would import pandas, which takes a third of a second."""
    if values.dtype.kind not in "biuf":
        return pa.array(values)
    memory = np.packbits(values, bitorder="little") if values.dtype == bool else np.ascontiguousarray(values)
    return pa.Array.from_buffers(pa.from_numpy_dtype(values.dtype), len(values), [None, pa.py_buffer(memory)])


class Convertible:
    """Anything that can be an Arrow table converts to pandas and Polars, and prints as a table."""

    def to_arrow(self) -> pa.Table:
        raise NotImplementedError

    def to_pandas(self) -> Any:
        return self.to_arrow().to_pandas()

    def to_polars(self) -> Any:
        import polars

        return polars.from_arrow(self.to_arrow())

    def __arrow_c_stream__(self, requested_schema: Any = None) -> Any:
        return self.to_arrow().__arrow_c_stream__(requested_schema)

    def _preview(self) -> tuple[list[list[str]], str]:
        table = self.to_arrow()
        shown = table.slice(0, _SHOWN_ROWS).select(range(min(table.num_columns, _SHOWN_COLUMNS)))
        lines = [shown.column_names]
        for row in zip(*(column.to_pylist() for column in shown.columns), strict=True):
            lines.append([f"{cell:.7g}" if isinstance(cell, float) else str(cell) for cell in row])
        return lines, f"{table.num_rows:,} rows, {table.num_columns:,} columns"

    def __repr__(self) -> str:
        lines, size = self._preview()
        widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
        return "\n".join([*("  ".join(map(str.rjust, line, widths)) for line in lines), f"[{size}]"])

    def _repr_html_(self) -> str:
        lines, size = self._preview()
        tags = ["th"] + ["td"] * (len(lines) - 1)
        rows = (
            "".join(f"<{tag}>{html.escape(cell)}</{tag}>" for cell in line)
            for tag, line in zip(tags, lines, strict=True)
        )
        return f"<table><tr>{'</tr><tr>'.join(rows)}</tr></table><p>{size}</p>"


class Table(Convertible):
    """Named NumPy columns: ``table.size`` or ``table["size"]``. Iterating gives the rows.

    A column such as ``centre`` has a value for each coordinate; converted, it becomes one column
    each, named ``centre_<coordinate>``.
    """

    def __init__(self, columns: dict[str, np.ndarray], coordinates: list[str] | None = None) -> None:
        self.columns = columns
        self.coordinates = coordinates

    def __len__(self) -> int:
        return len(next(iter(self.columns.values())))

    def __getitem__(self, name: str) -> np.ndarray:
        return self.columns[name]

    def __getattr__(self, name: str) -> np.ndarray:
        try:
            return vars(self)["columns"][name]
        except KeyError:
            raise AttributeError(name) from None

    def __iter__(self) -> Iterator[Any]:
        row = namedtuple("Row", self.columns)  # type: ignore[misc]
        return map(row._make, zip(*(column.tolist() for column in self.columns.values()), strict=True))

    def to_arrow(self) -> pa.Table:
        flat = {}
        for name, values in self.columns.items():
            if values.ndim == 1:
                flat[name] = to_arrow_array(values)
            else:
                for axis, column in zip(self.coordinates or range(values.shape[1]), values.T, strict=True):
                    flat[f"{name}_{axis}"] = to_arrow_array(column)
        return pa.Table.from_arrays(list(flat.values()), list(flat))
