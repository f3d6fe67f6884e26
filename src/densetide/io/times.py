"""Times: plain numbers, or the usual spellings of dates."""

import re
from contextlib import suppress
from datetime import UTC, datetime, timedelta

import numpy as np
import pyarrow as pa

from densetide.core.clock import PLACEHOLDER
from densetide.io.arrays import flags, is_text, is_time, matches, time_unit, to_numpy, try_cast
from densetide.io.cells import Cells, Habits, UnsettledError
from densetide.io.numbers import read_numbers

_NAT = np.iinfo(np.int64).min
_MICROSECONDS = {"D": 86_400_000_000, "s": 1_000_000, "ms": 1_000, "us": 1}
_EPOCH = datetime(1970, 1, 1, tzinfo=UTC)
_MONTHS = "january february march april may june july august september october november december"
_MONTH_NUMBERS = {name[:n]: i for i, name in enumerate(_MONTHS.split(), 1) for n in (3, 4, 9)}
_NUMBER = r"^\s*[+-]?(\d+|\d*[.,]\d+|\d{1,3}([., ]\d{3})+([.,]\d+)?)([eE][+-]?\d+)?\s*$"
_DATE = re.compile(
    r"(?:(?:mon|tue|wed|thu|fri|sat|sun)[a-z]*\.?,? +)?"
    r"(\d{1,4}|[a-z]{3,9})(?:st|nd|rd|th)?[-/. ]+(\d{1,2}|[a-z]{3,9})(?:st|nd|rd|th)?[-/., ]+(\d{1,4})"
    r"(?:(?:t|,? +|,? at )(\d{1,2})(?::(\d\d)(?::(\d\d)(?:[.,](\d+))?)?|(?= ?[ap]))\s*(?:([ap])\.?m\.?)?"
    r" *(?:z|utc|gmt)? *(?:([+-])([01]?\d)(?::?([0-5]\d))?)?(?: utc)?)?"
)


def read_times(cells: Cells, habits: Habits) -> np.ndarray:
    """Float64 with NaN, or datetime64[us] in UTC with NaT. A time without a zone is taken as UTC."""
    kind = cells.array.type
    if is_time(kind):
        return _microseconds(cells.array)
    if not is_text(kind) and not pa.types.is_temporal(kind):
        if cells.array.null_count < len(cells.array):
            if habits.clock == "dates":
                cells.blame(range(len(cells.array)), "is not a date, as the earlier times are")
            habits.clock = habits.clock or "numbers"
        return read_numbers(cells, habits)
    text = cells.text()
    if habits.clock is None:
        numbers = matches(text, _NUMBER)
        others = matches(text, r"\d") & ~numbers
        if numbers.any() or others.any():
            habits.clock = "numbers" if numbers.sum() >= others.sum() else "dates"
    if habits.clock != "dates":
        return read_numbers(cells, habits)
    for zone in ("UTC", None):
        if (stamps := try_cast(text, pa.timestamp("us", zone))) is not None:
            return _microseconds(stamps)
    if habits.dates is None:
        late, early = r"(1[3-9]|2\d|3[01])", r"(0?[1-9]|1[0-2])"
        day_first = matches(text, rf"^\D*{late}[-/. ]+{early}[-/. ]+\d\d").sum()
        month_first = matches(text, rf"^\D*{early}[-/. ]+{late}[-/. ]+\d\d").sum()
        if day_first or month_first:
            habits.dates = "dmy" if day_first > month_first else "mdy"
    values = cells.parse(text, lambda cell: _parse_date(cell, habits.dates), np.int64, _NAT)
    return values.view("datetime64[us]")


def is_placeholder(times: np.ndarray) -> np.ndarray:
    if times.dtype.kind != "M":
        return np.zeros(len(times), bool)
    return np.asarray(np.abs(times.view(np.int64)) >= PLACEHOLDER)  # NaT, the least integer, stays negative


def _microseconds(stamps: pa.Array) -> np.ndarray:
    """A time that is infinite, or would overflow, comes out as a placeholder."""
    unit = time_unit(stamps.type)
    counts = to_numpy(stamps, np.int32 if unit == "D" else np.int64).astype(np.int64, copy=False)
    if unit == "ns":
        is_infinite = (counts == np.iinfo(np.int64).max) | (counts <= _NAT + 1)
        values = np.where(is_infinite, PLACEHOLDER, (counts - np.fmod(counts, 1000)) // 1000)
    else:
        limit = PLACEHOLDER // _MICROSECONDS[unit]
        values = np.clip(counts, -limit, limit) * _MICROSECONDS[unit]
    if stamps.null_count:
        values[flags(stamps.is_null())] = _NAT
    return values.view("datetime64[us]")


def _parse_date(cell: str, order: str | None) -> int:
    moment = None
    if match := _DATE.fullmatch(" ".join(cell.lower().split())):
        moment = _from_parts(match, order)
    elif re.fullmatch(r"\d{1,2}:\d\d(:\d\d)?([.,]\d+)?( ?[AaPp][Mm])?", cell):
        raise ValueError(
            "is a time without a date, as a spreadsheet leaves it after saving:"
            " export the full times again, or choose another column with --time"
        )
    elif "T" in cell:
        with suppress(ValueError):
            moment = datetime.fromisoformat(cell)
    if moment is None:
        raise ValueError("is not a date; write it like 2024-03-31 or 2024-03-31T14:05:00Z")
    return (moment.replace(tzinfo=moment.tzinfo or UTC) - _EPOCH) // timedelta(microseconds=1)


def _from_parts(match: re.Match[str], order: str | None) -> datetime | None:
    first, second, third, hour, minute, seconds, fraction, half, sign, zone_hours, zone_minutes = (
        match.groups("")
    )
    hint = ""
    if first.isdigit() and len(first) == 4:
        year, month, day = first, second, third
    elif first.isalpha() or second.isalpha():
        year, month, day = (third, first, second) if first.isalpha() else (third, second, first)
    elif order is None and int(first) != int(second) and max(int(first), int(second)) <= 12:
        raise UnsettledError("may have the day or the month first: give --dates dmy or --dates mdy")
    else:
        year, month, day = (third, first, second) if order == "mdy" else (third, second, first)
        hint = f" when read as {order}; see --dates" if order else ""
    if len(year) not in (2, 4) or (half and int(hour) > 12):
        return None
    century = 0 if len(year) == 4 else 2000 if int(year) < 69 else 1900  # the POSIX rule
    hours = int(hour) % 12 + 12 * (half == "p") if half else int(hour or 0)
    leap = seconds == "60"
    offset = timedelta(hours=int(zone_hours or 0), minutes=int(zone_minutes or 0))
    try:
        date = (century + int(year), _MONTH_NUMBERS.get(month) or int(month), int(day))
        clock = (hours, int(minute or 0), int(seconds or 0) - leap, int(fraction[:6].ljust(6, "0")))
        return datetime(*date, *clock) + timedelta(seconds=leap) + (offset if sign == "-" else -offset)
    except (ValueError, OverflowError):
        raise ValueError(f"is not a date{hint}") from None
