"""A column that was constant when the scale was fixed takes its scale from the values that come later."""

from dataclasses import replace

import numpy as np

from densetide.core.metrics import Space
from densetide.stream.leaders import Leaders, from_summary, to_summary

_SLACK = 1.5  # spreads that a value may lie from the constant, so that stretching is rare
_ROWS_PER_LOOK = 4096


def first_beyond_scale(space: Space, values: np.ndarray) -> int | None:
    """The first row for which an elastic column must be stretched."""
    if space.elastic is None or not space.elastic.any():
        return None
    for start in range(0, len(values), _ROWS_PER_LOOK):
        beyond = _is_beyond(space, values[start : start + _ROWS_PER_LOOK]).any(axis=1)
        if beyond.any():
            return start + int(beyond.argmax())
    return None


def stretch(space: Space, leaders: Leaders, row: np.ndarray) -> tuple[Space, Leaders]:
    """A space that has room for the row, and the leaders in it."""
    assert space.shift is not None and space.spread is not None
    spread = np.where(_is_beyond(space, row), np.abs(row - space.shift), space.spread)
    summary, shrinking = to_summary(leaders), space.spread / spread
    summary = summary._replace(centres=summary.centres * shrinking, means=summary.means * shrinking)
    return replace(space, spread=spread), from_summary(summary)


def _is_beyond(space: Space, values: np.ndarray) -> np.ndarray:
    assert space.shift is not None and space.spread is not None
    return np.asarray(space.elastic & (np.abs(values - space.shift) > _SLACK * space.spread))
