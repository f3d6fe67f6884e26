"""Learning a stream's good rows, and passing on the labels, the events and the history that come of it."""

from collections import Counter
from dataclasses import dataclass, field

import numpy as np

from densetide.core.events import Events
from densetide.jobs.feeding import Numbered, Regrouper, event_table, label_table
from densetide.jobs.stream_outputs import StreamOutputs
from densetide.jobs.timekeeping import Timekeeper
from densetide.model.checkpoints import Checkpoint, extended
from densetide.model.stream import Journal
from densetide.runtime.threads import OneBehind, announce
from densetide.stream.engine import Labelled, StreamEngine


@dataclass
class Learner:
    engine: StreamEngine
    journal: Journal
    outputs: StreamOutputs
    is_live: bool  # each row is answered as it comes
    #: Rows numbered below this are being learned again after a rewind, and were counted and written before.
    first_new: int
    timekeeper: Timekeeper
    tally: Counter[str] = field(default_factory=Counter)
    regrouper: Regrouper = field(default_factory=Regrouper)
    unrecorded: Events = field(default_factory=Events)
    behind: OneBehind = field(default_factory=OneBehind)  # writes labels while the next rows are learned

    def add(self, piece: Numbered) -> None:
        for call in [piece] if self.is_live else self.regrouper.add(piece):
            self._learn(call)

    def catch_up(self) -> None:
        """Learn and write all that was added."""
        for call in self.regrouper.drain():
            self._learn(call)
        self.behind.finish()

    def finish(self) -> None:
        self.catch_up()
        if self.unrecorded and self.engine.memory:
            self._record(self.engine.memory.rows, self.engine.cluster_sizes())

    def _learn(self, piece: Numbered) -> None:
        complete = piece.complete
        learned, labels = piece if complete.all() else piece.take(complete), self.outputs.sinks.get("labels")
        rows, now = learned.rows, self.engine.memory.now if self.engine.memory else -np.inf
        before = self.engine.rows
        result = self.engine.learn_and_label(
            rows.coordinates, rows.weights, rows.times, scored=labels is not None
        )
        self.behind.finish()
        self._write_events(result, learned.numbers)
        if rows.times is not None:
            self.timekeeper.count_late(result.passed, -np.inf if result.passed.starts_over else now)
            aside = self.timekeeper.report_set_aside(result.passed, learned.numbers, self.first_new)
            if len(aside):
                piece = piece.take(~np.isin(piece.numbers, learned.numbers[aside]))
                learned = piece.take(piece.complete)
                scores = np.delete(result.scores, aside) if len(result.scores) else result.scores
                result = result._replace(labels=np.delete(result.labels, aside), scores=scores)
        if labels is not None:
            written = piece.numbers.searchsorted(self._first_unwritten("labels"))
            self.behind.do(lambda: labels.write(label_table(piece, result).slice(written)), wait=self.is_live)
        self._note_history(result)
        self._count(piece, learned.numbers, result.labels, self.engine.rows - before)
        announce(f"{self.tally['learned']:,} rows learned")

    def _count(self, piece: Numbered, numbers: np.ndarray, labels: np.ndarray, gained: int) -> None:
        """``numbers`` and ``labels`` are of the complete rows. One that waits counts when it is learned."""
        settled = max(len(labels) - len(self.engine.held.waiting.times), 0)
        repeated = int(numbers.searchsorted(self.first_new))
        self.tally.update(
            learned=gained - min(repeated, settled),
            unclustered=int(np.count_nonzero(piece.numbers >= self.first_new)) - (len(numbers) - repeated),
            noise=int(np.count_nonzero(labels[repeated:settled] < 0)),
        )

    def _first_unwritten(self, output: str) -> int:
        return 0 if output in self.outputs.rewound else self.first_new

    def _write_events(self, result: Labelled, numbers: np.ndarray) -> None:
        sink = self.outputs.sinks.get("events")
        for stop, _, events, _ in result.steps:
            row = int(numbers[stop - 1])
            if row >= self.first_new:
                self.tally.update(event.kind for event in events)
            if events and sink and row >= self._first_unwritten("events"):
                sink.write(event_table(events, row))

    def _note_history(self, result: Labelled) -> None:
        """An entry for each twentieth more of the stream, and at least one in 10,000 rows."""
        for _, rows, events, roster in result.steps:
            self.unrecorded += events
            last = self.journal.history[-1].at if self.journal.history else 0
            if rows > last + min(last // 20, 10_000):
                self._record(rows, roster[:2])

    def _record(self, rows: int, sizes: tuple[np.ndarray, np.ndarray]) -> None:
        self.journal.history = extended(self.journal.history, Checkpoint.now(rows, *sizes, self.unrecorded))
        self.unrecorded = Events()
