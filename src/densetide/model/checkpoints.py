"""Short records of the clusters over time: all the history that a stream has, and what a report's timeline draws."""

from datetime import UTC, datetime
from typing import Any, NamedTuple

import numpy as np

from densetide.core.events import KINDS, Event, Events
from densetide.model.runs import LARGEST, Entry

MOST_CHECKPOINTS = 400


class Checkpoint(NamedTuple):
    at: int  # a stream's count of rows learned, or the number of an exact model's run
    time: datetime | None
    clusters: int
    sizes: dict[int, float]  # of the largest clusters, by id
    counts: dict[str, int]  # of all events since the checkpoint before, by kind
    events: list[Event]  # the largest of them

    @classmethod
    def now(cls, at: int, ids: np.ndarray, sizes: np.ndarray, events: Events) -> "Checkpoint":
        largest = np.argsort(-sizes, kind="stable")[:LARGEST]
        return cls(
            at,
            datetime.now(UTC).replace(microsecond=0),
            len(ids),
            dict(zip(ids[largest].tolist(), sizes[largest].tolist(), strict=True)),
            events.counts(),
            [event._replace(others=event.others[:LARGEST]) for event in events.largest(LARGEST)],
        )

    @classmethod
    def after(cls, entry: Entry) -> "Checkpoint":
        """Of an exact model's run."""
        run = entry.run
        counts = {kind: run[kind] for kind in KINDS}
        return cls(
            run.run, run.time, run.clusters or 0, dict(entry.largest), counts, run.events.largest(LARGEST)
        )

    def facts(self) -> dict[str, Any]:
        return self._asdict() | {"time": self.time and self.time.isoformat(), "sizes": [*self.sizes.items()]}

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "Checkpoint":
        return cls(
            facts["at"],
            facts["time"] and datetime.fromisoformat(facts["time"]),
            facts["clusters"],
            dict(facts["sizes"]),
            facts["counts"],
            [Event(kind, cluster, tuple(others), size) for kind, cluster, others, size in facts["events"]],
        )


def extended(history: list[Checkpoint], latest: Checkpoint) -> list[Checkpoint]:
    """When the history is full, the checkpoints of its older half are joined in pairs."""
    history = [*history, latest]
    if len(history) <= MOST_CHECKPOINTS:
        return history
    older, newer = history[: MOST_CHECKPOINTS // 2], history[MOST_CHECKPOINTS // 2 :]
    return [*map(_joined, older[::2], older[1::2]), *newer]


def _joined(earlier: Checkpoint, later: Checkpoint) -> Checkpoint:
    """The later one's sizes, with the events of both."""
    counts = {kind: count + earlier.counts[kind] for kind, count in later.counts.items()}
    return later._replace(counts=counts, events=Events(earlier.events + later.events).largest(LARGEST))
