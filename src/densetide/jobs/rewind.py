"""The way back to before a last row that had no newline.

Such a row is learned, as most files that end so are finished. A summary cannot give a row back, so the state
also holds an earlier copy of itself, from which the next run starts if the line has grown.
"""

from dataclasses import dataclass
from io import BytesIO
from typing import Any

import numpy as np

from densetide.core.state import Notes, State, read_state, write_state
from densetide.stream import persistence
from densetide.stream.engine import StreamEngine


def snapshot(engine: StreamEngine) -> bytes:
    write_state(persistence.to_state(engine), file := BytesIO())
    return file.getvalue()


@dataclass
class Rewind:
    snapshot: bytes
    marks: list[dict[str, Any]]  # of the outputs, at the snapshot
    key: str  # stands for the input's rows, up to the end of the unended record
    first: int  # the number in the stream of that record's first row
    end: int  # and of the row after its last

    @classmethod
    def take_from(cls, engine: StreamEngine) -> "Rewind | None":
        """Remove it from the engine's notes. It is void if a program has since taught the model more."""
        facts, stored = engine.notes.facts.pop("rewind", None), engine.notes.arrays.pop("rewind", None)
        if facts is None or stored is None or facts["learned"] != _rows_learned(engine):
            return None
        return cls(stored.tobytes(), facts["marks"], facts["key"], facts["first"], facts["end"])

    def added_to(self, state: State, engine: StreamEngine) -> State:
        facts = {"marks": self.marks, "key": self.key, "first": self.first, "end": self.end}
        facts["learned"] = _rows_learned(engine)
        stored = np.frombuffer(self.snapshot, np.uint8)
        return Notes(state.facts["notes"] | {"rewind": facts}, {"rewind": stored}).added_to(state)

    def earlier_state(self, notes: dict[str, Any]) -> State:
        """With the marks in the present ``notes``, since outputs that this run does not write stay as they are."""
        state = read_state(BytesIO(self.snapshot), "the earlier copy in the state")
        state.facts["notes"] |= {name: notes[name] for name in ("marks", "dialect")}
        return state


def _rows_learned(engine: StreamEngine) -> int:
    return engine.memory.rows if engine.memory else 0
