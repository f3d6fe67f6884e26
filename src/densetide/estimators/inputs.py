"""Arrays, lists of rows and tables, as the float64 array that the engines take."""

from typing import Any

import narwhals.stable.v2 as nw
import numpy as np
from sklearn.utils import check_array

from densetide.core.errors import RowError
from densetide.core.places import latitude_first


def read_coordinates(X: Any, known: list[str] | None, metric: Any) -> tuple[np.ndarray, list[str] | None]:
    """The rows, and their column names if they have any. A table's columns are matched to ``known``."""
    if type(X) is np.ndarray and X.ndim == 2 and X.dtype.kind in "fiu" and X.shape[1]:
        return _for_kernels(X), None
    if isinstance(X, list | tuple | np.ndarray) and len(X) == 0:
        return np.empty((0, 0)), None
    names = None
    if not isinstance(X, list) and isinstance(
        table := nw.from_native(X, eager_only=True, pass_through=True), nw.DataFrame
    ):
        columns = table.columns
        if all(isinstance(name, str) for name in columns):
            on_earth = isinstance(metric, str) and metric == "haversine"
            names, present = known or (latitude_first(columns) if on_earth else columns), set(columns)
            if absent := [name for name in names if name not in present]:
                raise ValueError(f"the table lacks the columns {absent}; it has {columns}")
        X = _read_table(table, names or columns)
    return _for_kernels(_as_numbers(X, names)), names


def _read_table(table: Any, names: list[str]) -> np.ndarray:
    schema = table.schema
    if dated := [name for name in names if schema[name].is_temporal()]:
        raise TypeError(f"column {dated[0]!r} holds dates or times, not coordinates; pass it as times=")
    return (table if names == table.columns else table[:, names]).to_numpy()


def _as_numbers(X: Any, names: list[str] | None) -> np.ndarray:
    try:
        if type(X) is list or (type(X) is np.ndarray and X.dtype.kind in "fiub"):  # the common cases, quickly
            plain = np.asarray(X)
            if plain.ndim == 2 and plain.shape[1] and plain.dtype.kind in "fiub":
                return plain
        return check_array(X, dtype=np.float64, ensure_all_finite=False, ensure_min_samples=0, input_name="X")
    except (ValueError, TypeError) as error:
        if isinstance(X, list | tuple) or (isinstance(X, np.ndarray) and X.ndim == 2):
            _name_bad_cell(X, names, error)
        raise


def _name_bad_cell(X: Any, names: list[str] | None, error: Exception) -> None:
    for row, cells in enumerate(X):
        if not isinstance(cells, list | tuple | np.ndarray):
            return
        if len(cells) != len(X[0]):
            raise RowError(row, f"it has {len(cells)} columns, but row 0 has {len(X[0])}") from error
        for axis, cell in enumerate(cells):
            try:
                complex(cell) if isinstance(cell, complex) else float(cell)
            except (ValueError, TypeError) as fault:
                raise type(fault)(
                    f"row {row}: column {repr(names[axis]) if names else axis} is not a number: {fault}"
                ) from None


def _for_kernels(array: np.ndarray) -> np.ndarray:
    """One type, layout and writability, so that each kernel compiles once. Kernels never write to it."""
    array = np.ascontiguousarray(array, np.float64)
    return array if array.flags.writeable and array.flags.aligned else array.copy()
