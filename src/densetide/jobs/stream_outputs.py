"""A stream's labels and events: which files a state may continue, and the marks that it keeps in them."""

import json
import os
from collections.abc import Callable
from contextlib import ExitStack
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any, NamedTuple

import pyarrow as pa

from densetide.core.files import replacing
from densetide.io import TableAppender
from densetide.io.appender import is_blank, last_match
from densetide.io.writer import is_stream
from densetide.model.stream import Journal, Mark

_MARKS_KEPT = 1000


class _Match(NamedTuple):
    """A mark that a file's content fits."""

    mark: Mark
    needs_place: bool  # the mark has no content to go by
    rows_after: int


@dataclass
class StreamOutputs:
    paths: dict[str, str]  # by name, of those that were asked for
    schemas: dict[str, pa.Schema]
    state: str | None
    kafka_config: str | None
    journal: Journal
    saved_rows: int  # how many rows the state on disk has numbered
    #: Marks from before rows that will be learned again.
    rewound_marks: list[Mark]
    sinks: dict[str, Any] = field(default_factory=dict)
    is_open: bool = False

    def __post_init__(self) -> None:
        self.latest: list[Mark] = []  # of this run's files, at its last checkpoint or when they were opened
        self.rewound: set[str] = set()  # the names of those that are cut back to a rewound mark
        self._resumed: dict[str, dict[str, Any]] = {}  # what each appender goes on from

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
            rows_lost = match.rows_after if match.mark.ended else 0
            if rows_lost and not will_repeat(rows_lost if name == "labels" else 1):
                raise ValueError(
                    f"{path} has rows that were added after {self.state} was saved. Use the newer copy "
                    f"of the state, or move the file away, or give --{name} another name"
                )
            earlier = [mark for mark in self.rewound_marks if _are_of_one_file(mark, match.mark)]
            if rewound := self._last_match(name, earlier) if earlier else None:
                self.rewound.add(name)
            self._resumed[name] = (rewound or match).mark.written

    def _own_match(self, name: str) -> _Match:
        if match := self._match(name, self.journal.marks + self._opening_marks()):
            return match
        why = f"{self.state} did not write them, or they have changed since"
        if not Path(self.state or "").exists():
            why = f"there is no state {self.state} that wrote them"
        raise ValueError(
            f"{self.paths[name]} already holds rows, and {why}. "
            f"Check --state, or move the file away, or give --{name} another name"
        )

    def _match(self, name: str, marks: list[Mark]) -> _Match | None:
        """Content decides, unless a mark has no content to go by: then the file must be in its place."""
        marks = [mark for mark in marks if mark.name == name]
        match = self._last_match(name, marks)
        if match and match.needs_place:
            return self._last_match(name, [mark for mark in marks if self._is_at(mark, self.paths[name])])
        return match

    def _last_match(self, name: str, marks: list[Mark]) -> _Match | None:
        match = last_match(self.paths[name], self.schemas[name], [mark.written for mark in marks])
        if match is None:
            return None
        mark = next(mark for mark in marks if mark.written is match.mark)
        return _Match(mark, match.is_start or "check" not in mark.written, match.rows_after)

    def _is_at(self, mark: Mark, path: str) -> bool:
        if mark.from_state is None:
            return Path(mark.path).name == Path(path).resolve().name
        return mark.path == str(Path(path).resolve()) or mark.from_state == self._from_state(path)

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
            marks = [mark.facts() for mark in self.latest]
            with replacing(self._opening_file) as file:
                file.write(json.dumps({"numbered": self.saved_rows, "marks": marks}).encode())

    def _open_sink(self, name: str, path: str) -> Any:
        if path.startswith("kafka://"):
            from densetide.io.kafka_appender import TopicAppender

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
        return list(map(Mark.from_facts, opening["marks"])) if opening["numbered"] == self.saved_rows else []

    def checkpoint(self, *, ended: bool = False) -> None:
        """Make what was written durable, and put the marks into the journal."""
        if self.is_open:
            self.latest = self._take_marks(ended=ended)
        paths = {mark.path for mark in self.latest}
        others = [mark for mark in self.journal.marks if mark.path not in paths]
        self.journal.marks = others[-_MARKS_KEPT:] + self.latest

    def _take_marks(self, *, ended: bool) -> list[Mark]:
        marks = {name: sink.checkpoint() for name, sink in self.sinks.items()}
        return [
            Mark(name, mark, self._from_state(self.paths[name]), ended)
            for name, mark in marks.items()
            if mark
        ]

    def forget_opening(self) -> None:
        """Once a saved state has the marks."""
        if self.is_open:
            self._opening_file.unlink(missing_ok=True)


def _are_of_one_file(first: Mark, second: Mark) -> bool:
    return first.path == second.path or first.from_state == second.from_state
