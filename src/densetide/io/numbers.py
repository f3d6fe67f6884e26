"""Numbers, however they are spelled."""

import re
from collections.abc import Sequence

import numpy as np
import pyarrow as pa
import pyarrow.compute as pc

from densetide.io.arrays import flags, is_text, matches, to_numpy, try_cast
from densetide.io.cells import Cells, Habits, UnsettledError
from densetide.io.limits import MAX_MAGNITUDE

_MARKS = {"point": (".", ","), "comma": (",", ".")}  # decimal, thousands
_SPACES = " '\u00a0\u202f\u2009\u2019"
_PLAIN = re.compile(r"[+-]?(\d+\.?\d*|\.\d+)([eE][+-]?\d+)?|[+-]?(?i:inf|infinity)", re.ASCII)
_SPACED = re.compile(rf"[+-]?\d{{1,3}}([{_SPACES}]\d{{3}})+([.,]\d*)?")
_TWO_WAYS = re.compile(r"[+-]?[1-9]\d{0,2}[.,]\d{3}")
_GROUPED = {
    style: re.compile(rf"[+-]?[1-9]\d{{0,2}}(?:[{group}]\d{{2,3}})*[{group}]\d{{3}}(?:[{mark}]\d*)?")
    for style, (mark, group) in _MARKS.items()
}


def spell_exactly(number: str) -> str:
    """Text for a number that JSON or a workbook held as a number: no ``--decimal`` can change it."""
    return number if "." not in number or "e" in number.lower() else f"{number}e0"


def learn_decimal(texts: Sequence[pa.Array], habits: Habits) -> None:
    """Fix the decimal mark by the majority of the values that allow only one."""
    votes = dict.fromkeys(_MARKS, 0)
    points = False
    for untrimmed in texts:
        text = pc.utf8_trim_whitespace(untrimmed)
        two_ways = matches(text, f"^{_TWO_WAYS.pattern}$")
        points |= bool((two_ways & flags(pc.match_substring(text, "."))).any())
        for style, (mark, _) in _MARKS.items():
            grouped = matches(text, f"^{_GROUPED[style].pattern}$") & ~two_ways
            decimal = matches(text, rf"^[+\-−]?[\d{_SPACES}]*[{mark}]\d+$") & ~two_ways  # noqa: RUF001
            votes[style] += int((grouped | decimal).sum())
    if any(votes.values()):
        habits.decimal = max(votes, key=votes.__getitem__)
    elif points:  # 1.234 with nothing against it is what it is everywhere else in computing
        habits.decimal = "point"


def parse_number(cell: str, habits: Habits) -> float:
    cell = cell.replace("\u2212", "-")
    if _SPACED.fullmatch(cell):
        cell = re.sub(f"[{_SPACES}]", "", cell)
    if "e" in cell.lower() and _PLAIN.fullmatch(plain := cell.replace(",", ".")):
        return float(plain)  # thousands are never marked beside an exponent
    mark, group = _MARKS[habits.decimal or "point"]
    if group in cell:
        if _TWO_WAYS.fullmatch(cell) and not habits.grouped:
            kind = ValueError if habits.decimal else UnsettledError
            raise kind("may mark decimals or thousands: give --decimal comma or --decimal point")
        if _GROUPED[habits.decimal or "point"].fullmatch(cell):
            cell = cell.replace(group, "")
        elif _PLAIN.fullmatch(cell.replace(mark, "").replace(group, ".")):
            raise ValueError(f"does not fit the decimal {habits.decimal} in use; see --decimal")
        else:
            raise ValueError("is not a number")
    if not _PLAIN.fullmatch(cell := cell.replace(mark, ".")):
        raise ValueError("is not a number")
    return float(cell)


def read_numbers(cells: Cells, habits: Habits) -> np.ndarray:
    """Float64, with NaN for an empty cell."""
    kind = cells.array.type
    if pa.types.is_floating(kind) or pa.types.is_integer(kind) or pa.types.is_boolean(kind):
        values = to_numpy(cells.array.cast(pa.float64(), safe=False), np.float64, np.nan)
    else:  # decimals go through text too, which rounds them as a CSV of the same table would
        values = _from_text(cells, habits if is_text(kind) else Habits("point"))
    if len(values) and max(np.fmax.reduce(values), -np.fmin.reduce(values)) > MAX_MAGNITUDE:
        too_large = np.flatnonzero(np.abs(values) > MAX_MAGNITUDE)
        cells.blame(too_large, f"is beyond the largest magnitude, {MAX_MAGNITUDE:g}")
    return values


def _from_text(cells: Cells, habits: Habits) -> np.ndarray:
    text = cells.text()
    plain = pc.utf8_trim_whitespace(text)
    if habits.decimal == "comma":
        has_points = flags(pc.match_substring(plain, ".")).any()
        plain = None if has_points else pc.replace_substring(plain, ",", ".")
    if plain is not None:
        filled = pc.if_else(pc.binary_length(plain).cast(pa.bool_()), plain, pa.nulls(1, plain.type)[0])
        if (numbers := try_cast(filled, pa.float64())) is not None:
            return to_numpy(numbers, np.float64, np.nan)
    if habits.decimal and not habits.grouped:
        grouped = matches(text, rf"^\s*{_GROUPED[habits.decimal].pattern}\s*$")
        habits.grouped = bool((grouped & ~matches(text, rf"^\s*{_TWO_WAYS.pattern}\s*$")).any())
    return cells.parse(text, lambda cell: parse_number(cell, habits), np.float64, np.nan)
