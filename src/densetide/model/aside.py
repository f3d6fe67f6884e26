"""The rows of a table that are not clustered: those with an empty coordinate, and those dated far ahead."""

from dataclasses import replace

import numpy as np

from densetide.core.clock import read_times
from densetide.core.id_index import ABSENT, contains, rows_of
from densetide.exact.batch import Batch
from densetide.exact.engine import ExactEngine, Prepared
from densetide.exact.window import describe_waiting
from densetide.model.requests import Request, Sorted
from densetide.model.rows import BLANK, NO_ROWS, StoredRows
from densetide.model.settings import Settings

_NAMED_ROWS = 5


def blanks_after(
    aside: StoredRows, settings: Settings, request: Request, sent: Sorted, prepared: Prepared
) -> Batch:
    """A blank row keeps only its id, and the time at which it leaves the window."""
    kept = NO_ROWS if request.snapshot else aside.where(aside.labels == BLANK)
    kept = kept.without(sent.ids).without(sent.deleted).without(request.delete)
    new = Batch(np.full((len(sent.blank), len(settings.layout.columns)), np.nan), sent.blank)
    end, span = prepared.plan.window.end, settings.clustering.span
    if span is None:
        return kept.without(sent.blank).values.followed_by(new)
    if request.rows.times is None:  # a place in line, which a row that is sent again keeps
        new.times = max(end, 0) - sent.rows_after_blanks.astype(float)
        new = new.take(np.flatnonzero(~contains(kept.ids, sent.blank)))
    else:
        new.times = read_times(request.rows.times[sent.blank_rows], len(new))[0]
        kept = kept.without(sent.blank)
    return _unexpired(kept.values.followed_by(new), end - span)


def blanks_beside(engine: ExactEngine, aside: StoredRows) -> Batch:
    """The blank rows that remain after an engine's batches, which may have placed some, or moved the window."""
    blanks = aside.where((aside.labels == BLANK) & ~engine.holds(aside.ids)).values
    end, span = engine.version.window.end, engine.settings.span
    if span is None:
        blanks = replace(blanks, times=None)
    else:
        times = np.full(len(blanks), end) if blanks.times is None else blanks.times
        blanks = _unexpired(replace(blanks, times=times), end - span)
    return blanks


def _unexpired(rows: Batch, cutoff: float) -> Batch:
    return rows if rows.times is None else rows.take(np.flatnonzero(rows.times > cutoff))


def name_waiting(prepared: Prepared, sent: Sorted) -> list[str]:
    if not len(waiting := prepared.plan.window.waiting):
        return []
    found, lines = rows_of(sent.ids, waiting.ids), []
    for at in np.argsort(found == ABSENT, kind="stable")[:_NAMED_ROWS].tolist():
        where = f"id {waiting.ids.spell(at)}" if found[at] == ABSENT else sent.rows.where(int(found[at]))
        lines.append(describe_waiting(where, waiting.take(np.array([at])), prepared.counters.clock))
    return lines
