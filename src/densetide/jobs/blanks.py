"""The rows with an empty coordinate: they are in the table, but not clustered."""

from typing import NamedTuple

import numpy as np

from densetide.core.id_index import contains
from densetide.core.ids import Ids
from densetide.core.state import require

_NAME, _TIMES = "blank", "blank_times"


class Blanks(NamedTuple):
    ids: Ids = Ids.of_integers(np.empty(0, np.int64))
    times: np.ndarray = np.empty(0)  # on the window's clock, so that they expire as other rows do

    @classmethod
    def from_arrays(cls, arrays: dict[str, np.ndarray], now: float) -> "Blanks":
        """Rows that were stored without a time are taken to have just come."""
        if _NAME not in arrays:
            return cls()
        ids = Ids.from_arrays(arrays, _NAME)
        times = arrays.get(_TIMES, np.full(len(ids), now))
        require(times.shape == (len(ids),), "the times")
        return cls(ids, times)

    def arrays(self) -> dict[str, np.ndarray]:
        return self.ids.arrays(_NAME) | {_TIMES: self.times}

    def where(self, kept: np.ndarray) -> "Blanks":
        return Blanks(self.ids.take(np.flatnonzero(kept)), self.times[kept])

    def without(self, ids: Ids) -> "Blanks":
        return self.where(~contains(ids, self.ids)) if len(self.ids) and len(ids) else self

    def followed_by(self, other: "Blanks") -> "Blanks":
        return Blanks(self.ids.followed_by(other.ids), np.append(self.times, other.times))
