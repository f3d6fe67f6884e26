"""A user's table under the exact engine: the refresh logic that files and warehouses share."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, replace
from typing import Any

import numpy as np
import pyarrow as pa

from densetide.core.errors import RowError
from densetide.core.id_index import contains
from densetide.core.ids import Ids
from densetide.core.metrics import Space
from densetide.core.state import State
from densetide.core.table import to_arrow_array
from densetide.exact import persistence
from densetide.exact.changes import Changes
from densetide.exact.engine import ExactEngine
from densetide.exact.ledger import GONE
from densetide.exact.planning import RepeatedIdError
from densetide.exact.settings import Settings
from densetide.io import Rows
from densetide.jobs.history import record_run
from densetide.jobs.options import RowOptions, amount, contradiction, remember
from densetide.jobs.requests import NO_IDS, Request, sort_out
from densetide.report.views import keep_views
from densetide.runtime.threads import count_threads

DEFAULT_MIN_SAMPLES = 5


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
            self.engine = ExactEngine(settings, count_threads(-1))
            self.notes.update(scale=rows.scale, undecided=model.eps is None)
        else:
            self.engine = persistence.from_state(state, count_threads(-1))
            self._check_options(rows)
        self.layout, self.dialect = rows.layout(self.notes, self.engine.columns), rows.dialect(self.notes)
        self.engine.columns = list(self.layout.columns)
        self.notes.update(remember(self.layout, self.dialect))
        arrays = self.engine.notes.arrays
        self.blank = Ids.from_arrays(arrays, "blank") if "blank" in arrays else NO_IDS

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
        blanked = request.blank.take(np.flatnonzero(self.engine.standing_of(request.blank)[0] != GONE))
        with naming_lines(sent):
            if len(sent) and not self.engine.width:
                self._settle_settings(sent)
            removed = deleted.followed_by(blanked)
            changes = self.engine.update(
                sent.coordinates, request.ids, removed, sent.weights, sent.times, snapshot
            )
        if not allow_purge:
            refuse_purge(changes, before, len(self.engine))
        self._update_blanks(request, deleted, snapshot)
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

    def _update_blanks(self, request: Request, deleted: Ids, snapshot: bool) -> None:
        kept = NO_IDS if snapshot else self.blank
        for ids in (request.ids, request.blank, deleted):
            kept = kept.take(np.flatnonzero(~contains(ids, kept))) if len(kept) else kept
        self.blank = kept.followed_by(request.blank)

    def labels(self) -> pa.Table:
        return label_table(*self.engine.standings(), self.blank)

    def state(self) -> State:
        others = {
            name: array for name, array in self.engine.notes.arrays.items() if not name.startswith("blank")
        }
        self.engine.notes.arrays = others | self.blank.arrays("blank")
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
    elif counts.expired and 10 * after < before:
        problem = (
            f"the window would keep only {after:,} rows, down from {before:,}. Is a time in the far future?"
        )
    else:
        return
    raise ValueError(f"{problem} Nothing was changed; if this is meant, add --allow-purge")
