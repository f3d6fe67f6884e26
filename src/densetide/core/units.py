"""Amounts with units: distances on the Earth, and spans of time."""

import math
import numbers
import re
from datetime import timedelta
from typing import Any

import numpy as np

_METRES = {"m": 1.0, "km": 1e3, "mi": 1609.344, "ft": 0.3048, "nmi": 1852.0}
_SECONDS = {"ms": 1e-3, "s": 1.0, "sec": 1.0, "min": 60.0, "h": 3600.0, "d": 86400.0, "w": 604800.0}
# The built-in kinds come first, as they are far quicker to test for.
REAL, WHOLE = (float, int, numbers.Real), (int, numbers.Integral)
_AMOUNT = re.compile(r"\s*(\d*\.?\d+(?:e[-+]?\d+)?)\s*([a-z]+)\s*")


def positive(value: Any, name: str) -> float:
    """``value`` as a float, if it is a finite number above zero."""
    if isinstance(value, bool) or not isinstance(value, REAL) or not 0 < float(value) < math.inf:
        raise ValueError(f"{name} must be a number above 0, not {value!r}")
    return float(value)


def _amount(value: Any, units: dict[str, float], name: str, example: str) -> float:
    match = _AMOUNT.fullmatch(value.lower()) if isinstance(value, str) else None
    if not match or match[2] not in units:
        raise ValueError(
            f"{name} needs a unit, as in {example}, not {value!r}; the units are {', '.join(units)}"
        )
    return positive(float(match[1]) * units[match[2]], name)


def metres(distance: Any) -> float:
    return _amount(distance, _METRES, "with the haversine metric, eps", '"500m" or "2km"')


def spell_metres(length: float) -> str:
    return f"{length / 1000:.3g}km" if 1000 <= length < 999_500 else f"{float(f'{length:.3g}'):.12g}m"


def plain_span(span: Any, name: str) -> float | str:
    """A window or half-life in the form that settings keep: a number, or text such as ``"30d"``."""
    if isinstance(span, (timedelta, np.timedelta64)):
        span = f"{np.timedelta64(span, 'us') / np.timedelta64(1, 's')}s"
    if isinstance(span, str):
        span_length(span, name)
        return span
    return positive(span, name)


def span_length(span: float | str, name: str) -> float:
    """A span in the units of the clock, which counts dates in microseconds."""
    return 1e6 * _amount(span, _SECONDS, name, '"30d" or "15min"') if isinstance(span, str) else span
