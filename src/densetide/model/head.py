"""All that is known of a model without reading its rows."""

from dataclasses import dataclass, field
from typing import NamedTuple, get_args

import numpy as np

from densetide.core.clock import Clock
from densetide.core.state import State, require, require_counts, sound_state
from densetide.exact.engine import Counters
from densetide.exact.planning import NO_TIME
from densetide.model.settings import Settings

_NONE = np.empty(0, np.int64)


class Census(NamedTuple):
    """The clusters in the order of their ids, and how many rows are in none."""

    ids: np.ndarray = _NONE
    sizes: np.ndarray = _NONE
    born: np.ndarray = _NONE
    noise: int = 0
    blank: int = 0
    waiting: int = 0

    @property
    def rows(self) -> int:
        """Those that are clustered: not the blank or the waiting."""
        return int(self.sizes.sum()) + self.noise


@dataclass(frozen=True)
class Head:
    settings: Settings
    census: Census = field(default_factory=Census)
    counters: Counters = field(default_factory=Counters)
    window_end: float = NO_TIME
    effort: float = 0.0  # the scans for each row that the last fit took
    run: int = 0  # the last one
    oldest: int = 1  # the earliest run whose rows can be had again

    @property
    def oldest_run(self) -> int:
        """As users are told it: 0 before the first run."""
        return min(self.oldest, self.run)

    def state(self) -> State:
        ids, sizes, born, *unclustered = self.census
        facts = {
            "settings": self.settings.facts(),
            "counters": self.counters._asdict(),
            "window_end": self.window_end,
            "effort": self.effort,
            "unclustered": unclustered,
            "runs": [self.run, self.oldest],
        }
        clusters = {"cluster_ids": ids, "sizes": sizes, "born": born}
        return State("exact", facts, clusters | self.settings.clustering.space.arrays())

    @classmethod
    def from_state(cls, state: State) -> "Head":
        with sound_state(state, "exact"):
            facts, ids = state.facts, state.array("cluster_ids", np.int64, None)
            sizes, born = (state.array(name, np.int64, len(ids)) for name in ("sizes", "born"))
            census, counters = Census(ids, sizes, born, *facts["unclustered"]), Counters(**facts["counters"])
            require_counts(
                *census[3:], *facts["runs"], counters.batches, counters.next_cluster, counters.next_row >> 4
            )
            require(
                counters.clock in (None, *get_args(Clock)) and np.isfinite(facts["window_end"]),
                "the counters",
            )
            require((np.diff(ids, prepend=-1, append=counters.next_cluster) > 0).all(), "the clusters")
            require(0 <= facts["effort"] < 2**32, "the counters")
            settings = Settings.from_facts(facts["settings"], state.arrays)
            return cls(
                settings, census, counters, facts["window_end"], float(facts["effort"]), *facts["runs"]
            )
