"""Follow a stream: label its rows as they come, and keep a state that a later run resumes from."""

import signal
import time
from collections import Counter
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, field
from pathlib import Path
from typing import Any

import numpy as np

from densetide.core.events import Events
from densetide.core.files import locked
from densetide.core.state import load_state, save_state
from densetide.io import Block, TableAppender
from densetide.jobs.feeding import Numbered, Regrouper, event_table, label_schema, label_table, screen
from densetide.jobs.history import record_run
from densetide.jobs.options import RowOptions, remember
from densetide.jobs.outputs import check_paths, write_report
from densetide.jobs.sources import open_sink, open_source
from densetide.jobs.stream_setup import StreamOptions, open_engine, scale_from_file, stream_facts
from densetide.runtime.interrupts import catching
from densetide.runtime.threads import OneBehind, announce
from densetide.stream import persistence
from densetide.stream.engine import Labelled

_SOURCES_REMEMBERED = 1000


@dataclass(frozen=True)
class Stream:
    input: str
    rows: RowOptions
    model: StreamOptions
    state: str | None = None
    labels: str | None = None
    events: str | None = None
    report: str | None = None
    checkpoint: float = 30.0  # seconds
    kafka_config: str | None = None
    idle_exit: float | None = None  # seconds without a row


def follow(job: Stream, complain: Callable[[str], None]) -> dict[str, Any]:
    """Run until the input ends or a signal comes. ``complain`` is told of each bad row."""
    files = [None if path and "://" in path else path for path in (job.input, job.labels, job.events)]
    check_paths(job.state, [files[0], job.kafka_config], files[1:], job.report)
    with ExitStack() as stack:
        if job.state:
            stack.enter_context(locked(job.state))
        return _Follower(job, complain).run(stack)


@dataclass
class _Follower:
    job: Stream
    complain: Callable[[str], None]
    tally: Counter[str] = field(default_factory=Counter)
    regrouper: Regrouper = field(default_factory=Regrouper)
    unrecorded: Events = field(default_factory=Events)
    sinks: dict[str, TableAppender] = field(default_factory=dict)
    behind: OneBehind = field(default_factory=OneBehind)  # writes labels while the next rows are learned

    def __post_init__(self) -> None:
        job = self.job
        state = load_state(job.state) if job.state and Path(job.state).exists() else None
        self.engine = open_engine(state, job.rows, job.model)
        self.notes = self.engine.notes.facts
        self.layout = job.rows.layout(self.notes, self.engine.columns)
        self.dialect = job.rows.dialect(self.notes)
        self.engine.columns = list(self.layout.columns)
        self.notes.update(remember(self.layout, self.dialect))
        self.source = open_source(job.input, self.layout, self.dialect, job.kafka_config)

    def run(self, stack: ExitStack) -> dict[str, Any]:
        scale_from_file(self.engine, self.source)
        was_chosen = self.engine.memory is not None and self.engine.memory.first_rows is None
        with catching(signal.SIGINT, signal.SIGTERM) as signals:
            saved = last_row = time.monotonic()
            blocks = stack.enter_context(
                closing(self.source.blocks(self.notes.get("positions", {}).get(self.source.key)))
            )
            for block in self._saving_if_cut(blocks):
                if len(block.rows) or block.problems:
                    self._open_sinks(stack)
                    self._take(block)
                    last_row = time.monotonic()
                self._note_position(block.position)
                if signals or (
                    self.job.idle_exit is not None and time.monotonic() - last_row > self.job.idle_exit
                ):
                    break
                if last_row > saved and time.monotonic() - saved >= self.job.checkpoint:
                    self._save()
                    saved = time.monotonic()
            self._catch_up()
            if self.unrecorded and self.engine.memory:
                self._record(self.engine.memory.rows, self.engine.cluster_sizes())
            self._open_sinks(stack)
            self._save()
            stack.close()
        if self.job.report:
            write_report(self.engine, self.job.report)
        counts = {
            name: self.tally[name] for name in ("learned", "bad", "unclustered", "noise", *Events().counts())
        }
        facts = stream_facts(self.engine) | counts
        facts["eps_chosen"] &= not was_chosen
        return facts | {"stopped_by": signal.Signals(signals[0]).name if signals else None}

    def _saving_if_cut(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """If the source fails between two blocks, what was learned is whole, so keep it."""
        try:
            yield from blocks
        except (ValueError, OSError):
            if self.sinks or self.tally:
                self._save()
            raise

    def _open_sinks(self, stack: ExitStack) -> None:
        """Not before the input has proved readable, as opening an output may empty it."""
        schemas = {
            "labels": label_schema(self.layout.id is not None),
            "events": event_table(Events(), 0).schema,
        }
        for name, schema in schemas.items():
            if (path := getattr(self.job, name)) and name not in self.sinks:
                resume = self.notes.get("outputs", {}).get(name)
                self.sinks[name] = stack.enter_context(open_sink(path, schema, resume, self.job.kafka_config))
                stack.callback(self.behind.finish)

    def _take(self, block: Block) -> None:
        piece, problems = screen(block, self.engine, self.notes.get("numbered", 0))
        self.notes["numbered"] = self.notes.get("numbered", 0) + len(block.rows) + len(block.problems)
        self.tally["bad"] += len(problems)
        for problem in problems:
            self.complain(problem)
        for call in self.regrouper.add(piece) if self.source.is_file else [piece]:
            self._learn(call)

    def _learn(self, piece: Numbered) -> None:
        complete = piece.complete
        learned, labels = piece if complete.all() else piece.take(complete), self.sinks.get("labels")
        rows = learned.rows
        result = self.engine.learn_and_label(
            rows.coordinates, rows.weights, rows.times, scored=labels is not None
        )
        self.behind.finish()
        self._write_events(result, learned.numbers)
        if labels is not None:
            self.behind.do(lambda: labels.write(label_table(piece, result)), wait=not self.source.is_file)
        self._note_history(result)
        noise = int(np.count_nonzero(result.labels < 0))
        self.tally.update(learned=len(rows), unclustered=len(piece.rows) - len(rows), noise=noise)
        announce(f"{self.tally['learned']:,} rows learned")

    def _catch_up(self) -> None:
        for call in self.regrouper.drain():
            self._learn(call)

    def _write_events(self, result: Labelled, numbers: np.ndarray) -> None:
        for stop, events, _ in result.steps:
            self.tally.update(event.kind for event in events)
            if events and "events" in self.sinks:
                self.sinks["events"].write(event_table(events, int(numbers[stop - 1])))

    def _note_history(self, result: Labelled) -> None:
        """An entry for each twentieth more of the stream, and at least one in 10,000 rows."""
        first = self.engine.memory.rows - len(result.labels) if self.engine.memory else 0
        for stop, events, roster in result.steps:
            self.unrecorded += events
            last = self.notes.get("history", [{"at": 0}])[-1]["at"]
            if first + stop > last + min(last // 20, 10_000):
                self._record(first + stop, roster[:2])

    def _record(self, rows: int, sizes: tuple[np.ndarray, np.ndarray]) -> None:
        record_run(self.notes, rows, sizes, self.unrecorded)
        self.unrecorded = Events()

    def _note_position(self, position: dict[str, Any]) -> None:
        if position and self.source.key:
            others = [
                (key, value)
                for key, value in self.notes.get("positions", {}).items()
                if key != self.source.key
            ]
            self.notes["positions"] = dict([*others[-_SOURCES_REMEMBERED:], (self.source.key, position)])

    def _save(self) -> None:
        """The outputs' lengths and the input's position are saved with the model, in one write."""
        self._catch_up()
        self.behind.finish()
        marks = {name: sink.checkpoint() for name, sink in self.sinks.items()}
        if self.job.state:
            self.notes["outputs"] = self.notes.get("outputs", {}) | marks
            save_state(persistence.to_state(self.engine), self.job.state)
