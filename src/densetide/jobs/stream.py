"""Follow a stream: label its rows as they come, and keep a state that a later run resumes from."""

import signal
import time
from collections.abc import Callable, Iterator
from contextlib import ExitStack, closing
from dataclasses import dataclass, replace
from pathlib import Path
from typing import Any

from densetide.core.events import Events
from densetide.core.files import locked
from densetide.core.state import State, save_state
from densetide.io import Block
from densetide.io.known_files import LastRowGrewError
from densetide.jobs.bad_rows import BadRows
from densetide.jobs.feeding import event_table, label_schema, screen
from densetide.jobs.learning import Learner
from densetide.jobs.paths import check_paths, write_report
from densetide.jobs.sources import Source, open_files, open_topic
from densetide.jobs.stream_outputs import StreamOutputs
from densetide.jobs.stream_setup import StreamOptions, open_stream, scale_from_file
from densetide.jobs.stream_summary import StreamSummary, standing_of
from densetide.jobs.timekeeping import Timekeeper
from densetide.model.opening import load_bare
from densetide.model.options import RowOptions
from densetide.model.settings import Reading
from densetide.model.stream import Rewind, StoredStream
from densetide.runtime.interrupts import catching
from densetide.runtime.threads import ALL_CORES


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
    resume_after: int | None = None  # rows of an edited file that were read before
    max_bad_rows: int | None = None  # in a row

    def __post_init__(self) -> None:
        for name in ("checkpoint", "idle_exit", "resume_after", "max_bad_rows"):
            if (value := getattr(self, name)) is not None and not value >= 0:
                raise ValueError(f"--{name.replace('_', '-')} must be 0 or more, not {value!r}")


def follow(job: Stream, complain: Callable[[str], None]) -> StreamSummary:
    """Run until the input ends or a signal comes. ``complain`` is told of the first bad rows."""
    files = [None if path and "://" in path else path for path in (job.input, job.labels, job.events)]
    check_paths(job.state, [files[0], job.kafka_config], files[1:], job.report)
    with ExitStack() as stack:
        if job.state:
            stack.enter_context(locked(job.state))
        stored = _load(job.state) if job.state and Path(job.state).exists() else None
        follower = _Follower(job, complain, stored)
        try:
            summary = follower.run()
        except LastRowGrewError as grown:  # raised before any row is learned
            rewind = follower.journal.rewind
            assert rewind is not None
            undone = rewind if grown.rows_changed else replace(rewind, first=rewind.end)
            follower = _Follower(job, complain, follower.stream.rewound(rewind), undone)
            summary = follower.run()
    if job.report:
        write_report(follower.stream, job.report)
    return summary


def _load(path: str) -> StoredStream:
    """Only an exact model is a file of parts."""
    return StoredStream.from_state(load_bare(path) or State("exact", {}, {}, name=path), ALL_CORES)


class _Follower:
    """One run. ``undone`` is the rewind that ``stored`` came from, if it did."""

    def __init__(
        self,
        job: Stream,
        complain: Callable[[str], None],
        stored: StoredStream | None,
        undone: Rewind | None = None,
    ) -> None:
        self.job = job
        self.is_new = bool(job.state) and stored is None
        self.stream = open_stream(stored, job.rows, job.model)
        self.engine, self.journal = self.stream.engine, self.stream.journal
        self.source = self._open_source()
        self.outputs = StreamOutputs(
            {name: path for name, path in (("labels", job.labels), ("events", job.events)) if path},
            {
                "labels": label_schema(self.source.layout.id is not None),
                "events": event_table(Events(), 0).schema,
            },
            job.state,
            job.kafka_config,
            self.journal,
            undone.end if undone else self.journal.numbered,
            undone.marks if undone else [],
        )
        self.bad = BadRows(complain, job.max_bad_rows)
        self.timekeeper = Timekeeper(self.engine, self.bad.report)
        self.learner = Learner(
            self.engine,
            self.journal,
            self.outputs,
            not self.source.is_file,
            undone.first if undone else 0,
            self.timekeeper,
        )
        self.seen = self.journal.numbered  # rows, good and bad, in all runs
        self.can_rewind = bool(job.state) and self.source.is_file
        #: The state as last saved, to go back to. Some runs could not be repeated from it, or not for ever.
        self.earlier = (
            self.stream.snapshot() if self.can_rewind and not undone and job.resume_after is None else None
        )
        self.is_unsaved = False
        self.is_past_bad_rows = False  # the place is beyond bad rows that may yet stop the run

    def _open_source(self) -> Source:
        job, reading = self.job, self._reading()
        layout, dialect = reading.layout, reading.dialect
        assert layout
        self.engine.columns = list(layout.columns)
        self.journal.reading = reading
        if job.input.startswith("kafka://"):
            return open_topic(job.input, layout, dialect, self.journal, job.kafka_config)
        source = Source(job.input, layout, dialect)
        if not (job.state and source.is_file):
            return source
        retractable = self.journal.rewind.key if self.journal.rewind else None
        return open_files(source, Path(job.state), self.journal, job.resume_after, retractable)

    def _reading(self) -> Reading:
        """A state that has never had a good row may have been given the wrong columns, so they may change."""
        stored, rows, engine = self.journal.reading, self.job.rows, self.engine
        try:
            return stored.reconcile(rows, engine.settings.metric, engine.columns)
        except ValueError:
            if engine.memory or self.journal.numbered or not stored.layout:
                raise
            columns = None if rows.coordinates else engine.columns
            return replace(stored, layout=None).reconcile(rows, engine.settings.metric, columns)

    def run(self) -> StreamSummary:
        self.outputs.claim(self.source.will_repeat)
        scale_from_file(self.engine, self.source)
        was_chosen = self.engine.memory is not None and self.engine.memory.first_rows is None
        with catching(signal.SIGINT, signal.SIGTERM) as signals, ExitStack() as self.stack:
            stalled = self._follow(signals)
            self._open_outputs()
            self.learner.finish()
            self._save(ended=True)
        if stalled:
            raise ValueError(stalled)
        tally = self.learner.tally
        counts = {name: tally[name] for name in ("learned", "unclustered", "noise", *Events().counts())}
        facts: dict[str, Any] = standing_of(self.stream) | counts
        facts["eps_chosen"] &= not was_chosen
        facts["advice"] = self.timekeeper.advice() or facts["advice"]
        stopped_by = signal.Signals(signals[0]).name if signals else None
        return StreamSummary(**facts, bad=self.bad.count, stopped_by=stopped_by, new_model=self.is_new)

    def _follow(self, signals: list[int]) -> str | None:
        """Take blocks until it is time to stop. If that is for lack of rows that cannot be fetched, say why."""
        stalled, ends_unended = None, False
        idle_exit = None if self.source.is_file else self.job.idle_exit
        saved = last_row = time.monotonic()
        for block in self._saving_if_cut(self.stack.enter_context(closing(self.source.new_blocks()))):
            if len(block.rows) or block.problems:
                ends_unended = self.source.is_file and bool(block.position.get("unended"))
                self._take(block)
                self._saving_on_failure(lambda: self.bad.check(is_live=not self.source.is_file))
                last_row, is_idle = time.monotonic(), False
            else:
                is_idle = idle_exit is not None and time.monotonic() - last_row > idle_exit
                if not self.bad.streak:
                    self._commit()
            if signals:
                break
            if is_idle:
                stalled = block.stalled
                break
            if self.is_unsaved and time.monotonic() - saved >= self.job.checkpoint:
                self._save()
                saved = time.monotonic()
        if not (ends_unended and self.bad.streak == 1):  # half a row proves nothing
            is_continued = self.source.is_continued and self.engine.memory is not None
            self._saving_on_failure(lambda: self.bad.check_at_end(is_continued=is_continued))
        self._commit()
        return stalled

    def _saving_if_cut(self, blocks: Iterator[Block]) -> Iterator[Block]:
        """If the source fails between two blocks, what was learned is whole, so keep it."""
        while block := self._saving_on_failure(lambda: next(blocks, None)):
            yield block

    def _saving_on_failure(self, step: Callable[[], Block | None]) -> Block | None:
        try:
            return step()
        except (ValueError, OSError):
            if self.is_unsaved:
                self._save()
            raise

    def _open_outputs(self) -> None:
        if not self.outputs.is_open:
            self.outputs.open(self.stack)
            self.stack.callback(self.learner.behind.finish)

    def _take(self, block: Block) -> None:
        """Bad rows count as read only once a good row follows, so that a run that they stop can be repeated."""
        screened = screen(block, self.engine, self.seen)
        good, trailing = screened.good, screened.trailing
        count = len(block.rows) + len(block.problems)
        self.bad.report(
            [why for number, why in screened.problems.items() if number >= self.learner.first_new]
        )
        if len(good.rows):
            self._open_outputs()
        self.journal.rewind = self._rewind_to_before(block, count) if block.position.get("unended") else None
        self.bad.extend_streak(trailing, good=len(good.rows))
        self.seen += count
        if not len(good.rows):
            return
        passes_bad_rows = bool(trailing) and self.source.keeps_blocks_whole
        if passes_bad_rows and self.is_unsaved:
            self.is_past_bad_rows = False  # the earlier ones were followed by this block's good rows
            self._save()
        self._commit(0 if passes_bad_rows else len(trailing))
        self.is_unsaved, self.is_past_bad_rows = True, passes_bad_rows
        self.timekeeper.remember(screened.read)
        self.learner.add(good)

    def _rewind_to_before(self, block: Block, count: int) -> Rewind | None:
        """By choice it goes back to the last save, as stopping just short of the row would change labels."""
        if not self.can_rewind:
            return None
        if self.earlier is None:
            self._note_progress()
        earlier = self.earlier or self.stream.snapshot()
        return Rewind(earlier, self.outputs.latest, block.position["key"], self.seen, self.seen + count)

    def _commit(self, unread: int = 0) -> None:
        self.is_unsaved |= self.source.commit(unread)
        self.is_past_bad_rows = False
        self.journal.numbered = self.seen - unread

    def _note_progress(self, *, ended: bool = False) -> None:
        self.learner.catch_up()
        self.outputs.checkpoint(ended=ended)
        self.source.note_place(self.journal)

    def _save(self, *, ended: bool = False) -> None:
        """The outputs' marks and the input's place are saved with the model, in one write."""
        if self.is_past_bad_rows:
            return
        self._note_progress(ended=ended)
        self.is_unsaved = False
        if self.job.state:
            if rewind := self.journal.rewind:
                self.journal.rewind = replace(rewind, learned=self.engine.rows)
            save_state(self.stream.to_state(), self.job.state)
            self.outputs.forget_opening()
            if self.earlier and not ended:
                self.earlier = self.stream.snapshot()
