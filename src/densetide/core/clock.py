"""What a window or a half-life counts: rows, numbers or dates."""

from datetime import UTC, date, datetime
from typing import Any, Literal

import numpy as np

from densetide.core.errors import RowError

Clock = Literal["rows", "numbers", "dates"]

#: In microseconds. A date this far from 1970 stands for "never", which tables write as 9999-12-31, or "always".
PLACEHOLDER = int(np.datetime64("9000-01-01", "us").astype(np.int64))


def read_times(times: Any, count: int) -> tuple[np.ndarray | None, Clock]:
    """Times as float64 (dates become microseconds since 1970, UTC). One time stands for all rows."""
    if times is None:
        return None, "rows"
    zoned = getattr(getattr(times, "dtype", None), "tz", None)  # pandas would make an object of each
    values = np.asarray(times, dtype="datetime64[us]" if zoned else None)
    if values.dtype == object and values.size and isinstance(values.flat[0], date):
        values = np.array([_in_utc(time) for time in values.flat], "datetime64[us]").reshape(values.shape)
    if values.ndim == 0:
        values = np.full(count, values)
    if values.shape != (count,):
        raise ValueError(f"times has shape {values.shape}, but there are {count} rows")
    if values.dtype.kind not in "iufM":
        raise TypeError(f"times must be numbers or datetimes, not {values.flat[0]!r}")
    dated = values.dtype.kind == "M"
    result = (values.astype("datetime64[us]", copy=False) if dated else values).astype(np.float64)
    valid = ~np.isnat(values) if dated else np.isfinite(result)
    if count and not valid[row := valid.argmin()]:  # for a few rows, ``all`` costs several times as much
        raise RowError(int(row), "the time is missing or not finite")
    return result, "dates" if dated else "numbers"


def refuse_placeholders(times: np.ndarray | None, clock: Clock) -> None:
    """Many such dates would confirm each other as a jump in time."""
    if clock != "dates" or times is None or not len(times):
        return
    if times[row := int(times.argmax())] >= PLACEHOLDER:
        raise RowError(row, f"the time {spell_time(times[row], clock)} is a placeholder, not a date")


def spell_time(time: float, clock: Clock | None) -> str:
    return (
        str(np.datetime64(int(time // 1e6), "s")).removesuffix("T00:00:00")
        if clock == "dates"
        else f"{time:.15g}"
    )


def _in_utc(time: Any) -> Any:
    if time is None or time != time:
        return None
    return time.astimezone(UTC).replace(tzinfo=None) if isinstance(time, datetime) and time.tzinfo else time


def check_clock(given: Clock, known: Clock | None, span: float | str | None, name: str) -> None:
    """Refuse times that do not suit the span, or that differ in kind from the model's earlier ones."""
    if known not in (None, given):
        had = {"rows": "no times", "numbers": "numbers as times", "dates": "dates as times"}
        raise ValueError(f"these rows have {had[given]}, but the model's earlier rows had {had[known]}")
    if isinstance(span, str) and given != "dates":
        raise ValueError(f"{name} is {span!r}, so each row needs a date and time (times=, or --time)")
    if isinstance(span, float) and given == "dates":
        raise ValueError(f'the times are dates, so {name} needs a unit, as in "30d" or "15min", not {span:g}')
