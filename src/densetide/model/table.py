"""What a model needs of its rows, whether one machine holds them all or Dask's workers share them."""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import dataclass, field
from typing import Any, Protocol

from densetide.core.events import Events
from densetide.exact.changes import Counts
from densetide.exact.retuning import Retuning
from densetide.model.applied import Fingerprint
from densetide.model.delta import Delta
from densetide.model.head import Head
from densetide.model.parts import Edit
from densetide.model.rows import StoredRows


@dataclass(frozen=True)
class Outcome:
    """What a table did. The first run of a model has no delta."""

    head: Head  # with the new settings, census, counters and window
    counts: Counts
    changed: int  # how many rows' labels
    deltas: Sequence[Delta]  # in pieces that share no row, and none that is empty; they may be read on demand
    events: Events | None  # None if the ids were not carried over by matching, so they follow from the deltas

    @classmethod
    def of_first_rows(cls, head: Head, events: Events | None) -> "Outcome":
        return cls(head, Counts(head.census.rows, 0, 0, 0, 0, 0), head.census.rows, (), events)


@dataclass(frozen=True)
class Plan:
    """A request, compared with the rows. Nothing has changed yet, and ``apply`` refuses nothing more."""

    counts: Counts
    rows: int  # how many will be clustered
    apply: Callable[[], Outcome]
    digest: str = ""  # of the request, to know it if it comes again
    inputs: tuple[Fingerprint, ...] = ()
    skipped: list[str] = field(default_factory=list)  # inputs whose rows were all applied before
    set_aside: list[str] = field(default_factory=list)  # what to say of the rows that wait outside the window
    figures: dict[str, int] = field(default_factory=dict)  # fields of ``Summary`` that only this source has


class Table(Protocol):
    """Each method that changes it is given the head that its rows now have."""

    is_whole: bool  # whether all its rows fit in memory, so that outputs can be put in order

    @property
    def has_text_ids(self) -> bool: ...

    def plan(self, head: Head, request: Any) -> Plan: ...

    def retune(self, head: Head, retuning: Retuning) -> Outcome: ...

    def rewind(self, head: Head, delta: Delta, then: Head) -> None:
        """Take back a delta, so that rows, labels and cluster ids are as they were under an earlier head."""

    def parts(self) -> Iterator[StoredRows]:
        """Every row, blank and waiting ones too, in pieces that fit in memory. Rows may be in any order."""

    def edits(self, head: Head) -> Iterator[Edit]:
        """The parts of the store that hold rows, and have changed."""

    def figures(self) -> dict[str, int]:
        """Fields of ``Summary`` that only this kind of table has."""
