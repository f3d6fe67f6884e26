"""A table that one machine holds whole, in the exact engine, and stores in pages."""

from collections.abc import Iterator
from dataclasses import replace
from functools import cached_property, partial

import numpy as np

from densetide.core.events import Events
from densetide.core.id_index import ABSENT, contains, rows_of
from densetide.core.metrics import Moments
from densetide.core.state import State, require, require_counts, sound_state
from densetide.exact.batch import Batch
from densetide.exact.engine import ExactEngine, Prepared
from densetide.exact.retuning import Retuning
from densetide.model import pages
from densetide.model.aside import blanks_after, blanks_beside, name_waiting
from densetide.model.delta import Delta
from densetide.model.engines import head_of, restore_engine, rows_in
from densetide.model.head import Head
from densetide.model.pages import HOMELESS, NO_PAGES, Directory
from densetide.model.parts import Edit, Key, Store, pack, read_part
from densetide.model.requests import Request, Sorted, naming_lines, sort_out
from densetide.model.rows import BLANK, NO_ROWS, WAITING, StoredRows
from densetide.model.settings import Settings
from densetide.model.table import Outcome, Plan
from densetide.runtime.threads import ALL_CORES

DIRECTORY, ASIDE, LATEST = Key("directory"), Key("aside"), Key("latest")

Places = np.ndarray | slice


class WholeTable:
    """``rows`` are the clustered ones, in the engine's order; ``aside`` are the blank and the waiting."""

    is_whole = True
    keeps_places = True  # whether it is stored in pages by place, or in the order of arrival

    def __init__(self, head: Head, rows: StoredRows = NO_ROWS, aside: StoredRows = NO_ROWS) -> None:
        """A table that has no pages yet."""
        self._head, self.rows, self.aside = head, rows, aside
        self.next_serial = int(max(rows.serials.max(initial=-1), aside.serials.max(initial=-1))) + 1
        self.has_text_ids = rows.ids.is_text or aside.ids.is_text
        self.latest: dict[str, np.ndarray] = {}  # what a state of format 1 says of its last batch
        self._directory, self._pages = NO_PAGES, np.full(len(rows), HOMELESS, np.int32)
        self._is_stale, self._is_aside_stale = np.zeros(0, bool), True

    @classmethod
    def stored(cls, store: Store, head: Head) -> "WholeTable":
        state = read_part(store, DIRECTORY)
        with sound_state(state, "rows"):
            require(state.facts["run"] == head.run, "the pages")
            directory, aside = Directory.from_state(state), StoredRows.from_state(read_part(store, ASIDE), "")
            table = cls(head, NO_ROWS, aside)
            table.rows, table._pages = pages.read_pages(store, directory)
            require((len(table.rows), len(aside)) == (head.census.rows, sum(head.census[-2:])), "the rows")
            table.next_serial, table.has_text_ids = state.facts["next_serial"], bool(state.facts["text_ids"])
            require_counts(table.next_serial)
        table._directory, table._is_stale = directory, np.zeros(len(directory.sizes), bool)
        table._is_aside_stale = False
        return table

    @cached_property
    def engine(self) -> ExactEngine:
        engine = restore_engine(self._head, self.rows, self.aside.where(self.aside.labels == WAITING).values)
        with engine.reading() as store:  # it never changes a row's values, so they need not be held twice
            self.rows = replace(self.rows, values=store.all_rows())
        return engine

    def parts(self) -> Iterator[StoredRows]:
        return iter([self.rows, self.aside])

    def figures(self) -> dict[str, int]:
        return {}

    def put_oldest_first(self) -> None:
        """Rows come from the store in the order of their pages."""
        if not (self.rows.serials[1:] > self.rows.serials[:-1]).all():
            order = np.argsort(self.rows.serials)
            self.rows, self._pages = self.rows.take(order), self._pages[order]
            vars(self).pop("engine", None)

    # A refresh

    def plan(self, head: Head, request: Request) -> Plan:
        first_number = head.counters.next_row
        with naming_lines(request.rows):
            sent = sort_out(request.rows, first_number)
        if request.rows.ids is None:
            head = replace(head, counters=head.counters._replace(next_row=first_number + len(request.rows)))
        with naming_lines(sent.rows):
            if len(sent.rows) and not head.census.rows:
                head = replace(head, settings=_settled(head.settings, sent))
            if head.settings.clustering is not self._head.settings.clustering:
                self._head = head
                vars(self).pop("engine", None)
            engine, deleted = self.engine, sent.deleted.followed_by(request.delete)
            engine.columns = head.settings.columns
            blanked = sent.blank.take(np.flatnonzero(engine.holds(sent.blank)))
            values = sent.rows
            prepared = engine.prepare(
                values.coordinates,
                sent.ids,
                deleted.followed_by(blanked),
                values.weights,
                values.times,
                request.snapshot,
            )
        blanks = blanks_after(self.aside, head.settings, request, sent, prepared)
        counts = prepared.plan.counts
        if len(self.aside):
            were_blank = contains(self.aside.where(self.aside.labels == BLANK).ids, deleted)
            counts = counts._replace(unknown=counts.unknown - int(np.count_nonzero(were_blank)))
        apply = partial(self._apply, head, prepared, blanks)
        rows = len(self.rows) + len(prepared.plan.added) - len(prepared.plan.removed)
        waiting = name_waiting(prepared, sent)
        return Plan(
            counts, rows, apply, request.digest, request.inputs, request.skipped, waiting, request.figures
        )

    def _apply(self, head: Head, prepared: Prepared, blanks: Batch) -> Outcome:
        engine, plan, old_count = self.engine, prepared.plan, len(self.rows)
        with engine.reading() as store:
            removed = (
                plan.removed if store.count == old_count else store.living_rows().searchsorted(plan.removed)
            )
        events = engine.apply(prepared).events
        stayed = np.delete(np.arange(old_count), removed) if len(removed) else slice(old_count)
        outcome = self._follow(head, engine, stayed, blanks, events)
        return replace(outcome, counts=plan.counts)

    # Other changes

    def retune(self, head: Head, retuning: Retuning) -> Outcome:
        self.put_oldest_first()
        old, engine = head.settings, self.engine
        if retuning.gives_window and old.reading.layout and old.layout.time and not old.clustering.span:
            raise ValueError("this model did not keep its rows' times, so a window needs a new state")
        moments = [self.rows.values.coordinates] if len(self.rows) else []
        engine.retune(retuning.applied_to(old.clustering, lambda: [Moments.of(each) for each in moments]))
        settings = replace(
            old, scale=retuning.scale_after(old.scale), undecided=old.undecided and retuning.eps is None
        )
        outcome = self.catch_up(replace(head, settings=settings), engine)
        counts = outcome.counts._replace(deleted=0, corrected=0, expired=outcome.counts.deleted)
        return replace(outcome, counts=counts, events=engine.events)

    def catch_up(self, head: Head, engine: ExactEngine, more_blanks: StoredRows = NO_ROWS) -> Outcome:
        """Become what an engine holds, which began with these rows, oldest first, and has had any batches since."""
        with engine.reading():
            values = rows_in(engine).values
            blanks = blanks_beside(engine, self.aside.followed_by(more_blanks))
            return self._follow(head, engine, _stayed(self.rows.values, values), blanks, None)

    def _follow(
        self, head: Head, engine: ExactEngine, stayed: Places, blanks: Batch, events: Events | None
    ) -> Outcome:
        """The engine has first those of our rows that ``stayed`` as they were, and then the new or corrected."""
        rows, old_serials = rows_in(engine), self.rows.serials[stayed]
        rows.serials[len(old_serials) :] += self.next_serial - len(old_serials)
        rows.serials[: len(old_serials)] = old_serials
        self.next_serial += len(rows) - len(old_serials)
        aside = self._numbered(blanks, BLANK).followed_by(self._numbered(engine.waiting, WAITING))
        old_rows, old_aside = self.rows, self.aside
        was_touched, is_touched = self._become(rows, aside, stayed)
        self.engine, self._head = engine, head_of(engine, head, len(blanks))
        if not head.run:
            return Outcome.of_first_rows(self._head, events)
        delta = Delta.between(
            old_rows.where(was_touched).followed_by(old_aside), rows.where(is_touched).followed_by(aside)
        )
        return Outcome(
            self._head, delta.counts(), len(delta.relabelled()), [delta] * bool(len(delta)), events
        )

    def rewind(self, head: Head, delta: Delta, then: Head) -> None:
        (kept, rows), returning = delta.stayed(self.rows), delta.removed()
        aside = delta.stayed(self.aside)[1].followed_by(returning.where(returning.labels <= BLANK))
        rows = rows.followed_by(returning.clustered())
        if then.settings.clustering.span is None:
            rows, aside = rows.with_times(None), aside.with_times(None)
        self._become(rows, aside.oldest_first(), kept)
        self._head = then
        vars(self).pop("engine", None)

    def _become(self, rows: StoredRows, aside: StoredRows, stayed: Places) -> tuple[np.ndarray, np.ndarray]:
        """Take these rows, and note the pages that go stale. Returns which old rows, and which new, differ."""
        old, old_aside, kept_pages = self.rows, self.aside, self._pages[stayed]
        was_touched, is_touched, count = np.ones(len(old), bool), np.ones(len(rows), bool), len(kept_pages)
        if (old.values.times is None) == (rows.values.times is None):
            is_touched[:count] = old.labels[stayed] != rows.labels[:count]
            is_touched[:count] |= old.is_core[stayed] != rows.is_core[:count]
            was_touched[stayed] = is_touched[:count]
        stale = self._pages[was_touched]
        self._is_stale[stale[stale != HOMELESS]] = True
        self._pages = np.append(kept_pages, np.full(len(rows) - count, HOMELESS, np.int32))
        self._is_aside_stale |= bool(len(Delta.between(old_aside, aside)))
        self.rows, self.aside = rows, aside
        self.has_text_ids |= rows.ids.is_text or aside.ids.is_text
        return was_touched, is_touched

    def _new_serials(self, count: int) -> np.ndarray:
        self.next_serial += count
        return np.arange(self.next_serial - count, self.next_serial)

    def _numbered(self, values: Batch, label: int) -> StoredRows:
        """Rows to set aside. Those that are there already, as they are, keep their serials."""
        rows, was = StoredRows.unclustered(values, label), rows_of(self.aside.ids, values.ids)
        known = np.flatnonzero(was != ABSENT)
        if len(known):
            known = known[self.aside.values.take(was[known]).equals(values.take(known), blanks_too=True)]
        rows.serials[known] = self.aside.serials[was[known]]
        new = np.delete(np.arange(len(rows)), known)
        rows.serials[new] = self._new_serials(len(new))
        return rows

    # Storing

    def edits(self, head: Head) -> Iterator[Edit]:
        """Once: a table is read anew for the next commit."""
        by_place = self.keeps_places
        columns = pages.columns_of(self.rows, max(self.next_serial, head.counters.next_cluster))
        if by_place:
            self._is_stale |= columns != self._directory.columns
            paging = pages.by_place(self._pages, self._is_stale, self.engine.places_in_tree(), columns)
        else:
            paging = pages.in_arrival_order(len(self.rows), columns)
        directory = pages.resized(self._directory if by_place else NO_PAGES, columns, paging)
        yield from pages.write_pages(self.rows, paging, directory)
        state = directory.state()
        state.facts |= {"run": head.run, "next_serial": self.next_serial, "text_ids": self.has_text_ids}
        yield DIRECTORY, pack(state)
        if self._is_aside_stale or not by_place:
            yield ASIDE, pack(State("rows", {}, self.aside.arrays("")))
        if by_place:
            yield LATEST, None


def _settled(settings: Settings, first: Sorted) -> Settings:
    """The first rows fix the scale, and eps if it was not given."""
    clustering, rows = settings.clustering, first.rows
    space = clustering.space
    space.check(rows.coordinates, settings.columns)
    if settings.scale and space.shift is None:
        clustering = replace(clustering, space=space.scaled_like([rows.coordinates], settings.scale))
    if settings.undecided:
        from densetide.tuning import suggest

        min_samples = clustering.min_samples if settings.min_samples_given else None
        found = suggest(clustering.space, rows.coordinates, rows.weights, min_samples, ALL_CORES)
        clustering = replace(clustering, eps=found.eps, min_samples=found.min_samples)
    return replace(settings, clustering=clustering, undecided=False)


def _stayed(old: Batch, new: Batch) -> np.ndarray:
    """An engine keeps its untouched rows first, in order. From the first row that is not so, all are new."""
    if not (len(old) and len(new)):
        return np.empty(0, np.int64)
    found = rows_of(old.ids, new.ids)
    stays = (np.diff(found, prepend=ABSENT) > 0) & old.take(found).equals(new)
    return found[: np.append(stays, False).argmin()]
