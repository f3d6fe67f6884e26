"""The log: a record of each commit that changed the model. It is kept for good, so it holds no rows."""

import json
import zlib
from collections.abc import Iterator, Sequence
from dataclasses import dataclass
from datetime import UTC, datetime
from typing import Any

from densetide.core.events import KINDS, Event, Events
from densetide.core.results import Result
from densetide.core.state import require, require_counts
from densetide.model.applied import Fingerprint
from densetide.model.parts import Store, damaged

LARGEST = 30  # clusters whose sizes each run notes
_MOST_SHRINKING, _MOST_PIECES = 100, 1 << 20  # so a small file cannot ask for much memory or time


@dataclass(frozen=True, eq=False)
class Run(Result):
    """One run. Of the runs before a model came to format 2, only some figures are known; the others are None."""

    run: int
    time: datetime | None
    kind: str  # refresh, undo, retune, merge or save
    eps: float | str
    min_samples: int
    window: float | str | None
    scale: str | None
    rows: int | None  # afterwards
    clusters: int | None
    inserted: int | None
    corrected: int | None
    deleted: int | None
    expired: int | None
    changed: int | None  # how many rows' labels
    born: int
    died: int
    merged: int
    split: int
    events: Events
    restores: int | None = None  # for an undo: the run that it went back to


@dataclass(frozen=True)
class Entry:
    """A run, and what the model needs of it later."""

    run: Run
    largest: list[tuple[int, int]]  # clusters, and their sizes afterwards
    pieces: int = 0  # of its delta
    digest: str = ""  # of its input
    inputs: tuple[Fingerprint, ...] = ()  # the files that it applied, in a table without ids

    def pack(self) -> bytes:
        """JSON under zlib, which has a checksum of its own."""
        run = dict(self.run) | {"events": self.run.events}
        inputs = [[each.digest, each.rows, each.samples] for each in self.inputs]
        facts = [list(run.values()), self.largest, self.pieces, self.digest, inputs]
        return zlib.compress(json.dumps(facts, separators=(",", ":")).encode(), 1)

    @classmethod
    def unpack(cls, store: Store, data: bytes) -> "Entry":
        try:
            values, largest, pieces, digest, inputs = json.loads(_inflated(data))
            run: dict[str, Any] = dict(zip(Run.__dataclass_fields__, values, strict=True))
            run["time"] = run["time"] and datetime.fromisoformat(run["time"])
            run["events"] = Events(
                Event(kind, id, tuple(others), size) for kind, id, others, size in run["events"]
            )
            numbers = (number for event in run["events"] for number in (event.cluster, *event.others))
            require_counts(run["run"], run["restores"] or 0, pieces, *numbers)
            require(pieces < _MOST_PIECES and all(event.kind in KINDS for event in run["events"]), "the runs")
            largest = [(int(cluster), int(size)) for cluster, size in largest]
            return cls(Run(**run), largest, pieces, digest, tuple(Fingerprint(*each) for each in inputs))
        except (zlib.error, ValueError, TypeError, OverflowError, RecursionError):
            raise damaged(store, "a run cannot be read") from None


def _inflated(data: bytes) -> bytes:
    inflater = zlib.decompressobj()
    plain = inflater.decompress(data, _MOST_SHRINKING * len(data))
    require(inflater.eof, "the runs")
    return plain


def now() -> datetime:
    return datetime.now(UTC)


def in_force(log: Sequence[Entry]) -> Iterator[Entry]:
    """The runs that no undo has taken back, latest first."""
    wanted = log[-1].run.run if log else 0
    for entry in reversed(log):
        if entry.run.run <= wanted:
            yield entry
            wanted = entry.run.run - 1 if entry.run.restores is None else entry.run.restores
