"""Ids: exactly as typed, and the same in every format."""

import uuid

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densetide.io.arrays import from_texts, matches, text_buffers, to_numpy, try_cast
from densetide.io.cells import Cells
from densetide.io.rows import Ids

_FORMULA = r"'*[=+\-@\t\r]"


def guard_formulas(text: pa.Array) -> pa.Array:
    """Put an apostrophe before what a spreadsheet would run. Guarded text gets another, so it reverses."""
    guarded = pc.replace_substring_regex(text, f"^({_FORMULA})", r"'\1", max_replacements=1)
    return pc.if_else(pc.match_substring_regex(text, r"^-[1-9]\d*$"), text, guarded)


def unguard_formulas(text: pa.Array) -> pa.Array:
    return pc.replace_substring_regex(text, f"^'({_FORMULA})", r"\1", max_replacements=1)


def read_id_cells(cells: Cells) -> Ids:
    array, kind = cells.array, cells.array.type
    if pa.types.is_floating(kind):
        values = to_numpy(array.cast(pa.float64()), np.float64, np.nan)
        exact = 2.0 ** {16: 11, 32: 24, 64: 53}[kind.bit_width]
        cells.blame(np.flatnonzero(np.isnan(values)), "is not an id")
        cells.blame(np.flatnonzero(np.abs(values) >= exact), "may have lost digits: store ids as text")
        values = np.where(np.abs(values) < exact, values, 0)
        if (values == np.rint(values)).all():
            return values.astype(np.int64)
        text = from_texts([repr(value).removesuffix(".0") for value in values.tolist()])
    elif pa.types.is_integer(kind) and not array.null_count and try_cast(array, pa.int64()) is not None:
        return to_numpy(array.cast(pa.int64()), np.int64)
    elif getattr(kind, "storage_type", kind) == pa.binary(16):
        raw = getattr(array, "storage", array).to_pylist()
        text = from_texts([str(uuid.UUID(bytes=cell)) if cell else "" for cell in raw])
    elif kind == pa.large_binary() and not array.null_count and (ids := narrow_ids(array)) is not array:
        return ids  # digits need no check that they are UTF-8
    else:
        text = cells.text()
    ids = narrow_ids(text)
    if ids is text:
        bounds, data = text_buffers(text)
        if (bounds[1:] == bounds[:-1]).any() or (data[bounds[:-1]] <= ord(" ")).any():  # spares the regex
            cells.blame(np.flatnonzero(matches(text, r"^\s*$")), "is not an id")
    return ids


def narrow_ids(text: pa.Array) -> Ids:
    """Integers if each prints back as it was typed, so that ``007`` and ``0x1F`` stay text."""
    if not len(text):
        return np.empty(0, np.int64)
    if (integers := try_cast(text, pa.int64())) is None:
        return text
    bounds, data = text_buffers(text)
    first = data[bounds[:-1]]
    doubtful = np.flatnonzero(first <= ord("0"))  # a sign or a zero
    starts, lengths = bounds[doubtful], bounds[doubtful + 1] - bounds[doubtful]
    second = data[starts + (lengths > 1)]
    canonical = (lengths == 1) | ((data[starts] == ord("-")) & (second != ord("0")))
    return to_numpy(integers, np.int64) if canonical.all() else text
