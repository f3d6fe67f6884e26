"""A stream's labels and events: which files a state may continue, and the marks that it keeps in them."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import pyarrow as pa

from densetide.core.files import replacing
from densetide.io import TableAppender
from densetide.io.appender import Match, is_blank, last_match
from densetide.io.writer import is_stream

#: An appender's mark, with the output's ``name``, its path ``from_state``, and whether the run had ``ended``.
Mark = dict[str, Any]

_MARKS_KEPT = 1000


@dataclass
class StreamOutputs:
    paths: dict[str, str]  # by name, of those that were asked for
    schemas: dict[str, pa.Schema]
    state: str | None
    kafka_config: str | None
    notes: dict[str, Any]
    saved_rows: int  # how many rows the state on disk has numbered
    #: Marks from before rows that will be learned again.
    rewound_marks: list[Mark]
    sinks: dict[str, Any] = field(default_factory=dict)
    is_open: bool = False

    def __post_init__(self) -> None:
        # A state of densetide 0.1 has one mark for each name, with neither ``from_state`` nor ``ended``.
        bare = [mark | {"name": name} for name, mark in self.notes.pop("outputs", {}).items() if mark]
        self.notes["marks"] = bare + self.notes.get("marks", [])
        self.latest: list[Mark] = []  # of this run's files, at its last checkpoint or when they were opened
        self.rewound: set[str] = set()  # the names of those that are cut back to a rewound mark
        self._resumed: dict[str, Mark] = {}

    def claim(self, will_repeat: Callable[[int], bool]) -> None:
        """Find where each file goes on, or refuse it. Nothing is changed.

        ``will_repeat`` says whether the input will bring back so many rows.
        """
        if not self.state:
            return
        for name, path in self.paths.items():
            if "://" in path or is_stream(path) or is_blank(path, self.schemas[name]):
                continue
            match = self._own_match(name)
            rows_lost = match.rows_after if match.mark.get("ended") else 0
            if rows_lost and not will_repeat(rows_lost if name == "labels" else 1):
                raise ValueError(
                    f"{path} has rows that were added after {self.state} was saved. Use the newer copy "
                    f"of the state, or move the file away, or give --{name} another name"
                )
            earlier = [mark for mark in self.rewound_marks if _are_of_one_file(mark, match.mark)]
            if rewound := last_match(path, self.schemas[name], earlier) if earlier else None:
                self.rewound.add(name)
            self._resumed[name] = (rewound or match).mark

    def _own_match(self, name: str) -> Match:
        if match := self._match(name, self.notes["marks"] + self._opening_marks()):
            return match
        why = f"{self.state} did not write them, or they have changed since"
        if not Path(self.state or "").exists():
            why = f"there is no state {self.state} that wrote them"
        raise ValueError(
            f"{self.paths[name]} already holds rows, and {why}. "
            f"Check --state, or move the file away, or give --{name} another name"
        )

    def _match(self, name: str, marks: list[Mark]) -> Match | None:
        """Content decides, unless a mark has no content to go by: then the file must be in its place."""
        path = self.paths[name]
        match = last_match(path, self.schemas[name], [mark for mark in marks if mark["name"] == name])
        if match and (match.is_start or "check" not in match.mark):
            placed = [mark for mark in marks if mark["name"] == name and self._is_at(mark, path)]
            return last_match(path, self.schemas[name], placed)
        return match

    def _is_at(self, mark: Mark, path: str) -> bool:
        if "from_state" not in mark:
            return bool(Path(mark["path"]).name == Path(path).resolve().name)
        return bool(mark["path"] == str(Path(path).resolve()) or mark["from_state"] == self._from_state(path))

    def _from_state(self, path: str) -> str:
        target, folder = Path(path).resolve(), Path(self.state or "").resolve().parent
        return os.path.relpath(target, folder) if target.drive == folder.drive else str(target)

    def open(self, stack: ExitStack) -> None:
        """Not before the input has proved readable, as opening an output may empty it."""
        if self.is_open:
            return
        for name, path in self.paths.items():
            self.sinks[name] = stack.enter_context(self._open_sink(name, path))
        self.is_open = True
        self.latest += self._take_marks(ended=False)
        if self.state and self.latest:
            with replacing(self._opening_file) as file:
                file.write(json.dumps({"numbered": self.saved_rows, "marks": self.latest}).encode())

    def _open_sink(self, name: str, path: str) -> Any:
        if path.startswith("kafka://"):
            from densetide.io.kafka import TopicAppender

            return TopicAppender(path, self.kafka_config)
        return TableAppender(path, self.schemas[name], self._resumed.get(name))

    @property
    def _opening_file(self) -> Path:
        """It holds a run's first marks until its first checkpoint, in case it is killed before then."""
        state = Path(self.state or "").resolve()
        return state.with_name(f".{state.name}.outputs")

    def _opening_marks(self) -> list[Mark]:
        if not self._opening_file.exists():
            return []
        opening = json.loads(self._opening_file.read_text())
        return list(opening["marks"]) if opening["numbered"] == self.saved_rows else []

    def checkpoint(self, *, ended: bool = False) -> None:
        """Make what was written durable, and put the marks into the notes."""
        if self.is_open:
            self.latest = self._take_marks(ended=ended)
        paths = {mark["path"] for mark in self.latest}
        others = [mark for mark in self.notes["marks"] if mark["path"] not in paths]
        self.notes["marks"] = others[-_MARKS_KEPT:] + self.latest

    def _take_marks(self, *, ended: bool) -> list[Mark]:
        marks = {name: sink.checkpoint() for name, sink in self.sinks.items()}
        return [
            mark | {"name": name, "from_state": self._from_state(self.paths[name]), "ended": ended}
            for name, mark in marks.items()
            if mark
        ]

    def forget_opening(self) -> None:
        """Once a saved state has the marks."""
        if self.is_open:
            self._opening_file.unlink(missing_ok=True)


def _are_of_one_file(first: Mark, second: Mark) -> bool:
    return any(first[key] == second.get(key) for key in ("path", "from_state"))
