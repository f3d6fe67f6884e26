"""Why a row stands as it does: the facts, and the words for them."""

from collections.abc import Iterator, Sequence
from dataclasses import dataclass, field
from typing import NamedTuple

from densetide.core.results import Result

Id = int | str

_NEIGHBOURS_LISTED = 10
_DEPARTURES = {
    "deleted": "run {} deleted it",
    "expired": "it expired in run {}, when it left the window",
    "undone": "run {}, an undo, took it back",
}


class NearestCore(NamedTuple):
    id: Id
    cluster: int
    distance: float


@dataclass(frozen=True, eq=False)
class RowExplanation(Result):
    """As a string, it is the explanation in words. Distances are in the metric's terms: metres for haversine."""

    id: Id
    #: core, border or noise; blank or waiting, if it is not clustered; deleted, expired or undone, if it is gone.
    kind: str
    eps: float | str
    min_samples: int
    metric: str
    cluster: int | None = None  # -1 for noise
    weight: float | None = None  # within eps, its own included
    lacking: float | None = None  # of the weight that would make it core
    neighbors: list[Id] = field(default_factory=list)  # nearest first; it is one of them
    distances: list[float] = field(default_factory=list)
    nearest_core: NearestCore | None = None  # of a border or noise row, however far
    touches: list[int] = field(default_factory=list)  # the other clusters that have a core within eps
    time: str | None = None  # of a waiting row
    run: int | None = None  # that removed it

    def __str__(self) -> str:
        row = f"Row {self.id}"
        if self.kind == "blank":
            return f"{row} is not clustered, because it has an empty coordinate."
        if self.kind == "waiting":
            return (
                f"{row} is not clustered, because it is dated far ahead of the other rows, at {self.time}.\n"
                "It is set aside until it is corrected, or more rows confirm the jump."
            )
        if self.kind in _DEPARTURES:
            return f"{row} is not in the model: {_DEPARTURES[self.kind].format(self.run)}."
        standing = "noise" if self.kind == "noise" else f"a {self.kind} row of cluster #{self.cluster}"
        return "\n".join([f"{row} is {standing}.", self._density(), *self._cores(), *self._neighbours()])

    def _density(self) -> str:
        count, eps = len(self.neighbors), self.eps if isinstance(self.eps, str) else f"{self.eps:.10g}"
        found = f"{count:,} rows, itself included" if count > 1 else "only itself"
        weight = f", with a weight of {self.weight:,.10g}" * (self.weight != count)
        verdict = f"it lacks {self.lacking:,.6g}" if self.kind != "core" else "that is enough"
        return (
            f"Within eps ({eps}) it has {found}{weight}; min_samples is {self.min_samples:,}, so {verdict}."
        )

    def _cores(self) -> Iterator[str]:
        if core := self.nearest_core:
            reach = "within eps, so it joins that cluster" if self.kind == "border" else "beyond eps"
            yield (
                f"The nearest core is row {core.id} of cluster #{core.cluster}, at a distance of "
                f"{self._length(core.distance)}, which is {reach}."
            )
        elif self.kind == "noise":
            yield "The model has no core at all."
        if self.touches:
            clusters = listed([f"#{cluster}" for cluster in self.touches], _NEIGHBOURS_LISTED)
            yield f"It also touches {clusters}, but only a core joins clusters together."

    def _neighbours(self) -> Iterator[str]:
        pairs = zip(self.neighbors, self.distances, strict=True)
        if others := [f"{id} ({self._length(distance)})" for id, distance in pairs if id != self.id]:
            yield f"Its neighbours, nearest first: {listed(others, _NEIGHBOURS_LISTED)}."

    def _length(self, distance: float) -> str:
        if self.metric != "haversine":
            return f"{distance:.6g}"
        return f"{distance:.4g}m" if distance < 1000 else f"{distance / 1000:.5g}km"


def listed(items: Sequence[object], most: int) -> str:
    more = f" and {len(items) - most:,} more" * (len(items) > most)
    return ", ".join(map(str, items[:most])) + more
