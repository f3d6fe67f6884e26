"""Rows on their way into the model, or out of it."""

from dataclasses import dataclass

import numpy as np

from densetide.core.ids import Ids
from densetide.core.state import State, require


@dataclass(slots=True)
class Batch:
    """Checked rows. Weights are None when all are 1, and times when the model has no window."""

    coordinates: np.ndarray
    ids: Ids
    weights: np.ndarray | None = None
    times: np.ndarray | None = None

    @classmethod
    def from_state(cls, state: State, prefix: str, is_timed: bool) -> "Batch":
        coordinates = state.array(f"{prefix}coordinates", np.float64, None, None)
        ids, count = Ids.from_arrays(state.arrays, f"{prefix}ids"), len(coordinates)
        require(len(ids) == count, "the ids")
        is_weighted = f"{prefix}weights" in state.arrays
        weights = state.array(f"{prefix}weights", np.float64, count) if is_weighted else None
        times = state.array(f"{prefix}times", np.float64, count) if is_timed else None
        return cls(coordinates, ids, weights, times)

    def arrays(self, prefix: str = "") -> dict[str, np.ndarray]:
        """These rows as a state holds them."""
        columns = {"coordinates": self.coordinates, "weights": self.weights, "times": self.times}
        held = {prefix + name: column for name, column in columns.items() if column is not None}
        return self.ids.arrays(f"{prefix}ids") | held

    def __len__(self) -> int:
        return len(self.coordinates)

    def take(self, rows: np.ndarray) -> "Batch":
        weights, times = (None if column is None else column[rows] for column in (self.weights, self.times))
        return Batch(self.coordinates.take(rows, axis=0), self.ids.take(rows), weights, times)

    def followed_by(self, other: "Batch") -> "Batch":
        if not (len(self) and len(other)):
            return other if len(other) else self
        weighted = self.weights is not None or other.weights is not None
        return Batch(
            np.concatenate([self.coordinates, other.coordinates]),
            self.ids.followed_by(other.ids),
            np.concatenate([self.weights_or_ones(), other.weights_or_ones()]) if weighted else None,
            None if self.times is None or other.times is None else np.concatenate([self.times, other.times]),
        )

    def weights_or_ones(self) -> np.ndarray:
        return np.ones(len(self)) if self.weights is None else self.weights

    def equals(self, other: "Batch", blanks_too: bool = False) -> np.ndarray:
        """Row by row, whether the values are the same. Times count only if both have them."""
        cells = self.coordinates == other.coordinates
        if blanks_too:
            cells |= np.isnan(self.coordinates) & np.isnan(other.coordinates)
        same = cells.all(axis=1)
        if self.weights is not None or other.weights is not None:
            same &= self.weights_or_ones() == other.weights_or_ones()
        if self.times is not None and other.times is not None:
            same &= self.times == other.times
        return same
