"""A model: its head, its table of rows, its log of runs, and the deltas of the latest ones.

A run is first *recorded*, in memory. Whatever is read from the model then includes it, so outputs are written
by the same code that exports an old run. Nothing is stored until ``commit``.
"""

from collections.abc import Callable, Iterator, Sequence
from dataclasses import replace
from functools import cached_property, reduce

import numpy as np

from densetide.core.events import Events
from densetide.core.identity import events_between
from densetide.core.state import require
from densetide.model.applied import Fingerprint
from densetide.model.delta import Delta
from densetide.model.head import Head
from densetide.model.parts import Edit, Key, Store, damaged, pack, read_part
from densetide.model.rows import NO_ROWS, StoredRows
from densetide.model.runs import LARGEST, Entry, Run, now
from densetide.model.settings import Settings
from densetide.model.table import Outcome, Table

HEAD = Key("head")


class Model:
    def __init__(
        self,
        store: Store,
        head: Head,
        open_table: Callable[[Head], Table],
        migrated: Sequence[Entry] | None = None,
    ) -> None:
        """``migrated`` is the log of a model that has no parts yet: it is of format 1, or new."""
        self.store, self.head, self._open_table = store, head, open_table
        self._stored = head if migrated is None else None
        self.is_new = False
        self.format = 2 if migrated is None else 1
        #: Ends every commit, also one that stored nothing. A database then writes its result tables.
        self.after_commit: Callable[[], None] = lambda: None
        self._new_entries = {entry.run.run: entry for entry in migrated or ()}
        self._new_deltas: dict[int, Sequence[Delta]] = {}
        self._new_pasts: dict[int, Head] = {}

    @classmethod
    def new(cls, store: Store, settings: Settings, open_table: Callable[[Head], Table]) -> "Model":
        model = cls(store, Head(settings), open_table, ())
        model.is_new, model.format = True, 2
        return model

    @classmethod
    def stored(cls, store: Store, open_table: Callable[[Head], Table]) -> "Model":
        return cls(store, Head.from_state(read_part(store, HEAD)), open_table)

    @cached_property
    def table(self) -> Table:
        """The rows are read on first use."""
        return self._open_table(self._stored or self.head)

    @property
    def settings(self) -> Settings:
        return self.head.settings

    def adopt(self, settings: Settings) -> None:
        """Take settings that change no cluster, such as how files are read."""
        self.head = replace(self.head, settings=settings)

    # The past

    def log(self, first: int = 1, last: int | None = None) -> list[Entry]:
        """The entries of these runs. Those from before format 2 may have gaps."""
        last = self.head.run if last is None else last
        stored = {
            number: Entry.unpack(self.store, data) for number, data in self.store.read("run", first, last)
        }
        new = {number: entry for number, entry in self._new_entries.items() if first <= number <= last}
        entries = stored | new
        if any(run not in entries for run in range(max(first, self.head.oldest), last + 1)):
            raise damaged(self.store, "a run is missing")
        return [entries[number] for number in sorted(entries)]

    def require_kept(self, run: int) -> None:
        """Refuse a run that there never was, or whose rows can no longer be had."""
        last, oldest = self.head.run, self.head.oldest
        if not 1 <= run <= last:
            runs = f"its runs are 1 to {last}" if last else "it has had no run yet"
            raise ValueError(f"{self.store.name} has no run {run}: {runs}")
        if run < oldest:
            raise ValueError(
                f"the rows of run {run} are no longer kept; the oldest run that is kept is {oldest}. "
                f"--keep-runs, now {self.settings.keep_runs}, sets how many are kept from here on"
            )

    def head_at(self, run: int) -> Head:
        """As it was after a kept run."""
        if run == self.head.run:
            return self.head
        self.require_kept(run)
        return self._new_pasts.get(run) or Head.from_state(read_part(self.store, Key("past", run)))

    def change(self, since: int, until: int | None = None) -> Iterator[Delta]:
        """The net change after one run and up to another, in pieces. Since run 0, every row is new."""
        until = self.head.run if until is None else until
        if since == 0:
            return (Delta.between(NO_ROWS, rows) for rows in self.rows_at(until))
        self.require_kept(since)
        entries = self.log(since + 1, until)
        if len(entries) == 1:
            return self._pieces(entries[0])
        return iter([Delta.net(piece for entry in entries for piece in self._pieces(entry))])

    def _pieces(self, entry: Entry) -> Iterator[Delta]:
        run = entry.run.run
        if run in self._new_deltas:
            yield from self._new_deltas[run]
            return
        for piece in range(entry.pieces):
            yield Delta.from_state(read_part(self.store, Key(f"delta {run}", piece)))

    def rows_at(self, run: int) -> Iterator[StoredRows]:
        """The rows as they were after a kept run, in pieces."""
        if run == self.head.run:
            yield from self.table.parts()
            return
        later = Delta.net(self.change(run))
        is_timed = self.head_at(run).settings.clustering.span is not None
        for rows in self.table.parts():
            rows = later.stayed(rows)[1]
            yield rows if is_timed else rows.with_times(None)
        yield later.removed()

    def all_rows_at(self, run: int) -> StoredRows:
        return reduce(StoredRows.followed_by, self.rows_at(run), NO_ROWS)

    # A new run

    def record(
        self,
        kind: str,
        outcome: Outcome,
        digest: str = "",
        inputs: tuple[Fingerprint, ...] = (),
        restores: int | None = None,
    ) -> Run | None:
        """Make what the table did the next run. If it changed nothing, there is no run."""
        old, new = self.head, outcome.head
        is_first = not old.run and (new.census.rows or new.census.blank)
        is_retuned = old.run and _defining(old.settings) != _defining(new.settings)
        if not (is_first or is_retuned or len(outcome.deltas)):
            self.head = replace(new, counters=new.counters._replace(batches=old.counters.batches))
            return None
        number, census, clustering = old.run + 1, new.census, new.settings.clustering
        events = self._events(outcome) if outcome.events is None else outcome.events
        run = Run(
            number,
            now(),
            kind,
            clustering.eps,
            clustering.min_samples,
            clustering.window,
            new.settings.scale,
            census.rows,
            len(census.ids),
            *outcome.counts[:4],
            outcome.changed,
            **events.counts(),
            events=events,
            restores=restores,
        )
        largest = np.argsort(-census.sizes, kind="stable")[:LARGEST]
        sizes = list(zip(census.ids[largest].tolist(), census.sizes[largest].tolist(), strict=True))
        deltas = outcome.deltas if old.run else ()
        self._new_entries[number] = Entry(run, sizes, len(deltas), digest, inputs)
        self._new_deltas[number] = deltas
        if old.run:
            self._new_pasts[old.run] = old
        counters = new.counters._replace(batches=max(new.counters.batches, old.counters.batches + 1))
        self.head = replace(new, counters=counters, run=number)
        return run

    def _events(self, outcome: Outcome) -> Events:
        old, new = self.head.census, outcome.head.census
        overlaps = Delta.net(outcome.deltas).overlaps()
        require(np.isin(overlaps.old, old.ids).all() and np.isin(overlaps.new, new.ids).all(), "the changes")
        return events_between(old.ids, old.sizes, new.ids, new.sizes, overlaps)

    def commit(self) -> None:
        """Store what was recorded, and forget the rows of the runs that are no longer kept."""
        head = replace(self.head, oldest=max(self.head.oldest, self.head.run - self.settings.keep_runs))
        packed = pack(head.state())
        if self._stored is None or self._new_entries or packed != pack(self._stored.state()):
            forgotten = self.log(self.head.oldest + 1, head.oldest)
            self.store.commit(self._edits(head, packed, forgotten))
        self.head = self._stored = head
        self._new_entries, self._new_deltas, self._new_pasts = {}, {}, {}
        self.after_commit()

    def _edits(self, head: Head, packed: bytes, forgotten: list[Entry]) -> Iterator[Edit]:
        for entry in forgotten:  # first, so that what follows reuses their room
            yield Key("past", entry.run.run - 1), None
            yield from ((Key(f"delta {entry.run.run}", piece), None) for piece in range(entry.pieces))
        if self._stored is None or self._new_entries or forgotten:  # a table may have rows to forget too
            yield from self.table.edits(head)
        for run, entry in self._new_entries.items():
            yield Key("run", run), entry.pack()
        for run, past in self._new_pasts.items():
            if run >= head.oldest:
                yield Key("past", run), pack(past.state())
                for piece, delta in enumerate(self._new_deltas[run + 1]):
                    yield Key(f"delta {run + 1}", piece), pack(delta.state())
        yield HEAD, packed


def _defining(settings: Settings) -> tuple[object, ...]:
    """What decides the clusters of given rows."""
    clustering = settings.clustering
    scale = [array.tolist() for array in clustering.space.arrays().values()]
    return clustering.ball, clustering.min_samples, clustering.span, settings.scale, scale
