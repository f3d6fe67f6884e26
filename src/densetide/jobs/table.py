"""A user's table under the exact engine: the refresh logic that files and warehouses share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from densetide.core.clock import read_times
from densetide.core.errors import RowError
from densetide.core.id_index import ABSENT, rows_of
from densetide.core.ids import Ids
from densetide.core.metrics import Space
from densetide.core.state import State
from densetide.core.table import to_arrow_array
from densetide.exact import persistence
from densetide.exact.changes import Changes, Counts
from densetide.exact.engine import ExactEngine
from densetide.exact.ledger import GONE
from densetide.exact.planning import RepeatedIdError
from densetide.exact.settings import Settings
from densetide.exact.window import confirms, describe_waiting
from densetide.io import Rows
from densetide.jobs.blanks import Blanks
from densetide.jobs.history import record_run
from densetide.jobs.options import RowOptions, amount, contradiction, remember
from densetide.jobs.requests import NO_IDS, Request, sort_out
from densetide.report.views import keep_views
from densetide.runtime.threads import ALL_CORES

DEFAULT_MIN_SAMPLES = 5
_NAMED_ROWS = 5


@dataclass(frozen=True)
class ModelOptions:
    """None means not given."""

    eps: Any = None
    min_samples: int | None = None
    window: Any = None


class ClusteredTable:
    """An engine, with how its rows are read and the ids of the rows that have an empty coordinate."""

    def __init__(self, state: State | None, rows: RowOptions, model: ModelOptions) -> None:
        """Continue from a state, or start anew. Options that contradict the state are refused."""
        self.chose = False  # whether this run chose eps from the data
        self.is_new = state is None
        self.set_aside: list[str] = []  # what to say of the rows that wait outside the window
        self._model = model = replace(model, eps=amount(model.eps), window=amount(model.window))
        if state is None:
            space = Space(rows.first_metric)
            space.check_scale(rows.scale)
            eps = space.eps(1e-3) if model.eps is None else model.eps  # a stand-in, until there are rows
            settings = Settings(
                eps,
                DEFAULT_MIN_SAMPLES if model.min_samples is None else model.min_samples,
                space,
                model.window,
            )
            self.engine = ExactEngine(settings, ALL_CORES)
            self.notes.update(scale=rows.scale, undecided=model.eps is None)
        else:
            self.engine = persistence.from_state(state, ALL_CORES)
            self._check_options(rows)
            self._find_constant_columns()
        columns = self.engine.columns or rows.columns_for(self.engine.settings.space.metric)
        self.layout, self.dialect = rows.layout(self.notes, columns), rows.dialect(self.notes)
        self.engine.columns = list(self.layout.columns)
        self.notes.update(remember(self.layout, self.dialect))
        if rows.lat:
            self.notes["latitude_given"] = True
        self.blanks = Blanks.from_arrays(self.engine.notes.arrays, self.engine.version.window.end)

    @property
    def blank(self) -> Ids:
        return self.blanks.ids

    @property
    def notes(self) -> dict[str, Any]:
        return self.engine.notes.facts

    def _check_options(self, rows: RowOptions) -> None:
        settings = self.engine.settings
        for option, given, stored in (
            ("--metric", rows.metric, settings.space.metric),
            ("--scale", rows.scale, self.notes.get("scale")),
        ):
            if given not in (None, stored):
                raise contradiction(option, given, stored)
        for name, given in vars(self._model).items():
            if given is not None and self.notes.get("undecided"):
                self.engine.settings = settings = replace(settings, **{name: given})
            elif given is not None and settings.differences(replace(settings, **{name: given})):
                raise contradiction(f"--{name.replace('_', '-')}", given, getattr(settings, name))

    def _find_constant_columns(self) -> None:
        """A state that does not list the columns that were constant gave them a spread of 1."""
        space = self.engine.settings.space
        if space.shift is None or space.constant is not None or not len(self.engine):
            return
        with self.engine.reading() as store:
            held = store.coordinates[: store.count]
            constant = (
                (space.spread == 1)
                & (held == held[0]).all(axis=0)
                & np.isclose(held[0], space.shift, 1e-9, 0)
            )
            space = replace(space, shift=np.where(constant, held[0], space.shift), constant=constant)
            self.engine.settings = store.settings = replace(self.engine.settings, space=space)

    def apply(
        self, rows: Rows, *, snapshot: bool = False, delete: Ids = NO_IDS, allow_purge: bool = False
    ) -> Changes:
        """One refresh. With ``snapshot`` the rows are the whole table. After an error, do not save this object."""
        first_number = max(self.notes.get("numbered", 0), self.engine.version.counters.next_row)
        with naming_lines(rows):
            request = sort_out(rows, first_number)
        if rows.ids is None:
            self.notes["numbered"] = first_number + len(rows)
        before, deleted, sent = len(self.engine), request.deleted.followed_by(delete), request.rows
        is_held = self.engine.standing_of(request.blank)[0] != GONE
        blanked = request.blank.take(
            np.flatnonzero(is_held | (rows_of(self.engine.waiting.ids, request.blank) != ABSENT))
        )
        with naming_lines(sent):
            if len(sent) and not self.engine.width:
                self._settle_settings(sent)
            removed = deleted.followed_by(blanked)
            changes = self.engine.update(
                sent.coordinates, request.ids, removed, sent.weights, sent.times, snapshot
            )
        if not allow_purge:
            refuse_purge(changes, before, len(self.engine))
        self._update_blanks(rows, request, deleted, snapshot)
        self._note_waiting_rows(request)
        if any(changes.counts[:4]):
            record_run(
                self.notes, self.engine.version.counters.batches, self.engine.cluster_sizes(), changes.events
            )
            keep_views(self.engine, changes)
        return changes

    def _settle_settings(self, first: Rows) -> None:
        """The first rows fix the scale, and eps if it was not given."""
        settings, notes = self.engine.settings, self.engine.notes
        space = settings.space
        space.check(first.coordinates, self.engine.columns)
        if self.notes.get("scale"):
            space = space.scaled_like([first.coordinates], self.notes["scale"])
        settings = replace(settings, space=space)
        if self.notes.pop("undecided", False) and self._model.eps is None:
            from densetide.tuning import suggest

            found = suggest(
                space, first.coordinates, first.weights, self._model.min_samples, self.engine.threads
            )
            settings, self.chose = replace(settings, eps=found.eps, min_samples=found.min_samples), True
        self.engine = ExactEngine(settings, self.engine.threads, self.engine.columns)
        self.engine.notes = notes

    def _update_blanks(self, rows: Rows, request: Request, deleted: Ids, snapshot: bool) -> None:
        kept = (
            Blanks() if snapshot else self.blanks.without(request.ids).without(request.blank).without(deleted)
        )
        end, span = self.engine.version.window.end, self.engine.settings.span
        times = np.zeros(len(request.blank))
        if span is not None and len(times):
            given = None if rows.times is None else read_times(rows.times[request.blank_rows], len(times))[0]
            times = max(end, 0) - request.rows_after_blanks.astype(float) if given is None else given
        blanks = kept.followed_by(Blanks(request.blank, times))
        self.blanks = blanks if span is None else blanks.where(blanks.times > end - span)

    def _note_waiting_rows(self, request: Request) -> None:
        waiting, clock = self.engine.waiting, self.engine.version.counters.clock
        if not len(waiting):
            return
        sent = rows_of(request.ids, waiting.ids)
        for at in np.argsort(sent == ABSENT, kind="stable")[:_NAMED_ROWS].tolist():
            where = f"id {waiting.ids.spell(at)}" if sent[at] == ABSENT else request.rows.where(int(sent[at]))
            self.set_aside.append(describe_waiting(where, waiting.take(np.array([at])), clock))

    def labels(self) -> pa.Table:
        return label_table(*self.engine.standings(), self.blank)

    def state(self) -> State:
        others = {
            name: array for name, array in self.engine.notes.arrays.items() if not name.startswith("blank")
        }
        self.engine.notes.arrays = others | self.blanks.arrays()
        return persistence.to_state(self.engine)


def label_table(ids: Ids, labels: np.ndarray, is_core: np.ndarray, blank: Ids) -> pa.Table:
    """``id, cluster, is_core``. The ``blank`` rows, which have an empty coordinate, get an empty cluster."""
    columns = [
        ids.followed_by(blank).to_arrow(),
        pa.chunked_array([to_arrow_array(labels), pa.nulls(len(blank), pa.int64())]),
        to_arrow_array(np.append(is_core, np.zeros(len(blank), bool))),
    ]
    return pa.Table.from_arrays(columns, ["id", "cluster", "is_core"])


@contextmanager
def naming_lines(rows: Rows) -> Iterator[None]:
    try:
        yield
    except RepeatedIdError as error:
        raise ValueError(
            f"id {error.spelled} is on two rows that differ: {rows.where(error.row)} and {rows.where(error.again)}. "
            "Name a unique column with --id, or use --op if this is a change log"
        ) from None
    except RowError as error:
        raise ValueError(f"{rows.where(error.row)}: {error.problem}") from None


def refuse_purge(changes: Changes, before: int, after: int) -> None:
    """A window may turn over its rows, but one that is nearly emptied points to a mistyped time."""
    counts = changes.counts
    if 2 * counts.deleted > before:
        problem = f"this would remove {counts.deleted:,} of the {before:,} rows. Is the input complete?"
    elif counts.expired and 10 * after < before and not _is_confirmed_jump(counts, before, after):
        problem = (
            f"the window would keep only {after:,} rows, down from {before:,}. Is a time in the far future?"
        )
    else:
        return
    raise ValueError(f"{problem} Nothing was changed; if this is meant, add --allow-purge")


def _is_confirmed_jump(counts: Counts, before: int, after: int) -> bool:
    return after <= counts.inserted + counts.corrected + counts.unchanged and confirms(after, before)
