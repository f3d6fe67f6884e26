"""A stream's state: the engine, and beside it the journal of what the command has read and written."""

from dataclasses import dataclass, field, replace
from io import BytesIO
from typing import Any

import numpy as np

from densetide.core.state import VERSION, State, read_state, sound_state, write_state
from densetide.io.known_files import Progress
from densetide.io.prefixes import Position
from densetide.model.checkpoints import Checkpoint
from densetide.model.settings import Reading
from densetide.stream import persistence
from densetide.stream.engine import StreamEngine


@dataclass(frozen=True)
class Mark:
    """How far an output file had been written."""

    name: str  # labels or events
    written: dict[str, Any]  # as the file's appender gave it, to go on from
    from_state: str | None = None  # the file's path from the state's folder; format 1 did not keep it
    ended: bool = False  # whether the run had ended

    @property
    def path(self) -> str:
        return str(self.written["path"])

    def facts(self) -> dict[str, Any]:
        placed = {} if self.from_state is None else {"from_state": self.from_state, "ended": self.ended}
        return self.written | {"name": self.name} | placed

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "Mark":
        written = {key: value for key, value in facts.items() if key not in ("name", "from_state", "ended")}
        return cls(facts["name"], written, facts.get("from_state"), facts.get("ended", False))


@dataclass(frozen=True)
class Rewind:
    """The way back to before a last row that had no newline.

    Such a row is learned, as most files that end so are finished. A summary cannot give a row back, so the
    state also holds an earlier copy of itself, from which the next run starts if the line has grown.
    """

    snapshot: bytes
    marks: list[Mark]  # of the outputs, at the snapshot
    key: str  # stands for the input's rows, up to the end of the unended record
    first: int  # the number in the stream of that record's first row
    end: int  # and of the row after its last
    learned: int = 0  # the engine's rows, when the run saved it

    def facts(self) -> dict[str, Any]:
        plain = {name: getattr(self, name) for name in ("key", "first", "end", "learned")}
        return {"marks": [mark.facts() for mark in self.marks]} | plain

    @classmethod
    def from_facts(cls, facts: dict[str, Any], snapshot: bytes) -> "Rewind":
        marks = [Mark.from_facts(mark) for mark in facts["marks"]]
        return cls(snapshot, marks, facts["key"], facts["first"], facts["end"], facts["learned"])


@dataclass
class Journal:
    """What the command needs to go on. That of a model from Python is empty."""

    reading: Reading = field(default_factory=Reading)
    numbered: int = 0  # rows read, good and bad, in all runs
    files: list[Progress] = field(default_factory=list)  # oldest first
    positions: dict[str, Position] = field(default_factory=dict)  # in topics; in format 1, in files too
    marks: list[Mark] = field(default_factory=list)
    history: list[Checkpoint] = field(default_factory=list)
    rewind: Rewind | None = None

    def added_to(self, state: State) -> State:
        """``state`` is the engine's."""
        parts = {
            "numbered": self.numbered,
            "files": [_facts_of(progress) for progress in self.files],
            "positions": self.positions,
            "marks": [mark.facts() for mark in self.marks],
            "history": [checkpoint.facts() for checkpoint in self.history],
            "rewind": self.rewind and self.rewind.facts(),
        }
        notes = self.reading.facts() if self.reading.layout else {}
        notes |= {name: part for name, part in parts.items() if part}
        arrays = {"note_rewind": np.frombuffer(self.rewind.snapshot, np.uint8)} if self.rewind else {}
        return State(state.engine, state.facts | {"notes": notes}, state.arrays | arrays)

    @classmethod
    def from_state(cls, state: State) -> "Journal":
        with sound_state(state, persistence.ENGINE):
            notes = state.facts["notes"]
            # Format 1 has one mark for each output's name.
            bare = [mark | {"name": name} for name, mark in notes.get("outputs", {}).items() if mark]
            rewind = notes.get("rewind")
            return cls(
                Reading.from_facts(notes),
                notes.get("numbered", 0),
                [Progress.from_facts(facts) for facts in notes.get("files", [])],
                dict(notes.get("positions", {})),
                [Mark.from_facts(facts) for facts in bare + notes.get("marks", [])],
                [Checkpoint.from_facts(facts) for facts in notes.get("history", [])],
                rewind and Rewind.from_facts(rewind, state.arrays["note_rewind"].tobytes()),
            )


def _facts_of(progress: Progress) -> dict[str, Any]:
    """As ``asdict`` gives them, without its deep copy, which is slow for a thousand files."""
    settled = progress.settled and _facts_of(progress.settled)
    return vars(progress) | {"signature": vars(progress.signature), "settled": settled}


@dataclass(frozen=True)
class StoredStream:
    engine: StreamEngine
    journal: Journal = field(default_factory=Journal)
    format: int = VERSION  # of the file that it was read from

    @classmethod
    def from_state(cls, state: State, threads: int = 1) -> "StoredStream":
        engine, journal = persistence.from_state(state, threads), Journal.from_state(state)
        if journal.rewind and journal.rewind.learned != engine.rows:
            journal.rewind = None  # a program has since taught the model more, which going back would lose
        return cls(engine, journal, state.version)

    @property
    def reading(self) -> Reading:
        return self.journal.reading

    def to_state(self) -> State:
        return self.journal.added_to(persistence.to_state(self.engine))

    def snapshot(self) -> bytes:
        """For a ``Rewind``. It holds no rewind of its own, or the copies would nest."""
        state = StoredStream(self.engine, replace(self.journal, rewind=None)).to_state()
        write_state(state, file := BytesIO())
        return file.getvalue()

    def rewound(self, rewind: Rewind) -> "StoredStream":
        """The earlier copy, with the present marks, since outputs that a run does not write stay as they are."""
        state = read_state(BytesIO(rewind.snapshot), "the earlier copy in the state")
        earlier = StoredStream.from_state(state, self.engine.threads)
        earlier.journal.marks = self.journal.marks
        earlier.journal.reading = replace(earlier.reading, dialect=self.reading.dialect)
        return earlier
