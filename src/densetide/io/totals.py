"""Finding the row of totals or averages that ends a report, so that it is not clustered as a point."""

import re
from collections.abc import Callable
from typing import NamedTuple

import numpy as np

from densetide.io.cells import Habits

_SUM_LABEL = re.compile(
    r"\W*(grand |sub-?)?(tota+l[est]?|totaux|sum|summ?[ae]|somm?[ae]|gesamt\w*|insgesamt|all|overall"
    r"|razem|toplam|celkem|yhteensä|итого|всего|[合总總][计計])(\b|_)",
    re.IGNORECASE,
)
_MEAN_LABEL = re.compile(r"\W*(average|avg|mean|mittelwert|durchschnitt|moyenne|promedio)\b", re.IGNORECASE)
_LAST_ROWS = 3  # a total may be followed by an average and a count
_COLUMNS = 8  # enough to tell, however wide the table
_MANY_DIGITS = 1000  # in one column, a smaller whole number is too often the sum by chance
_SAMPLE = 256  # rows of each chunk that show the range of values


class _Column(NamedTuple):
    """A row's value, beside the rows above it."""

    value: float
    sum: float
    mean: float
    low: float
    high: float

    @property
    def rounding(self) -> float:
        decimals = len(np.format_float_positional(self.value).partition(".")[2])
        return (0.5 * 10.0**-decimals if decimals else 0) + 1e-12 * abs(self.value)

    def equals(self, figure: float, slack: float = 0) -> bool:
        return abs(self.value - figure) <= self.rounding + slack * abs(figure)

    def is_precise(self, share: float) -> bool:
        """Whether it has so many digits that only this share of the range would round to it."""
        return not self.value.is_integer() and self.rounding < share * (self.high - self.low)

    def exceeds(self, factor: float) -> bool:
        return abs(self.value) > factor * max(-self.low, self.high) > 0


def find_totals(coordinates: np.ndarray, habits: Habits, labels: Callable[[int], list[str]]) -> list[int]:
    """Which of a chunk's last rows sum up the rows above. ``habits`` takes in all the others."""
    values, rows = coordinates[:, :_COLUMNS], np.arange(len(coordinates))
    sums = np.einsum("ij->j", values[:-_LAST_ROWS])
    if np.isnan(sums).any() or np.isnan(values[-_LAST_ROWS:]).any():
        rows = np.flatnonzero(~np.isnan(values).any(axis=1))
        sums = np.nansum(np.delete(values, rows[-_LAST_ROWS:], axis=0), axis=0)
    if len(above := rows[:-_LAST_ROWS]):
        sample = values[above[:: len(above) // _SAMPLE + 1]]
        _add(habits, len(above), sums.tolist(), sample.min(axis=0).tolist(), sample.max(axis=0).tolist())
    totals = []
    for row in rows[-_LAST_ROWS:].tolist():
        point = values[row].tolist()
        if habits.summed > 1 and _is_total(point, habits, labels(row)):
            totals.append(row)
        else:
            _add(habits, 1, point, point, point)
    return totals


def _add(habits: Habits, count: int, sums: list[float], lows: list[float], highs: list[float]) -> None:
    if habits.summed:
        sums = [old + new for old, new in zip(habits.sums, sums, strict=True)]
        lows = list(map(min, habits.lows, lows))
        highs = list(map(max, habits.highs, highs))
    habits.summed += count
    habits.sums, habits.lows, habits.highs = sums, lows, highs


def _is_total(point: list[float], habits: Habits, labels: list[str]) -> bool:
    """A label alone proves nothing, as Total is also a brand. Without one, chance must be ruled out."""
    means = [total / habits.summed for total in habits.sums]
    columns = list(map(_Column, point, habits.sums, means, habits.lows, habits.highs))
    varies = any(column.low < column.high for column in columns)
    if any(map(_MEAN_LABEL.match, labels)):
        return varies and all(column.equals(column.mean) for column in columns)
    if any(_SUM_LABEL.fullmatch(label.strip(" :")) for label in labels) and all(
        column.exceeds(10) for column in columns
    ):
        return True  # of more rows than those above, as after a filter
    if any(map(_SUM_LABEL.match, labels)):
        fits = all(column.equals(column.sum, slack=0.01) or column.equals(column.mean) for column in columns)
        return fits and any(column.exceeds(1) or column.is_precise(1e-3) for column in columns)
    is_telling = sum(column.low < column.high for column in columns) > 1 or any(
        column.is_precise(1e-3) or abs(column.value) >= _MANY_DIGITS for column in columns
    )
    fits = (
        varies
        and is_telling
        and habits.summed > 5
        and all(column.equals(column.sum) or column.equals(column.mean) for column in columns)
    )
    return fits and any(column.exceeds(2) or column.is_precise(1e-7) for column in columns)
