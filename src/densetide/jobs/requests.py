"""From rows as they were read to one batch for the exact engine."""

from dataclasses import dataclass

import numpy as np

from densetide.core.id_index import last_rows
from densetide.core.ids import Ids, read_ids
from densetide.exact.planning import NO_ROWS, RepeatedIdError
from densetide.io import Rows

NO_IDS = Ids.of_integers(np.empty(0, np.int64))


@dataclass
class Request:
    """Each id is in at most one of these."""

    rows: Rows  # to insert or correct
    ids: Ids
    blank: Ids  # rows with an empty coordinate: they are in the table, but not clustered
    deleted: Ids
    blank_rows: np.ndarray  # where the blank rows were among those read
    rows_after_blanks: np.ndarray  # for each of them, how many rows with a position came later


def is_blank(coordinates: np.ndarray) -> np.ndarray:
    """Which rows have an empty coordinate. One sum shows that none has, as is usual."""
    if np.isnan(coordinates.sum()):
        return np.asarray(np.isnan(coordinates).any(axis=1))
    return np.zeros(len(coordinates), bool)


def sort_out(rows: Rows, first_number: int) -> Request:
    """Rows without ids are numbered from ``first_number``. In a change log, an id's last entry wins."""
    ids = read_ids(np.arange(first_number, first_number + len(rows)) if rows.ids is None else rows.ids)
    empty = is_blank(rows.coordinates)
    if rows.ops is None and not empty.any():
        return Request(rows, ids, NO_IDS, NO_IDS, NO_ROWS, NO_ROWS)
    last, final = last_rows(ids), np.ones(len(rows), bool)
    if last is not None and rows.ops is not None:
        final = last == np.arange(len(rows))
    elif last is not None:
        if len(clashes := np.flatnonzero(empty != empty[last])):
            raise RepeatedIdError(ids, int(clashes[0]), int(last[clashes[0]]))
        final = ~empty | (last == np.arange(len(rows)))
    deleting = np.zeros(len(rows), bool) if rows.ops is None else rows.ops
    kept, blank, deleted = (
        np.flatnonzero(final & kind) for kind in (~deleting & ~empty, ~deleting & empty, deleting)
    )
    later = len(kept) - kept.searchsorted(blank)
    return Request(rows.take(kept), ids.take(kept), ids.take(blank), ids.take(deleted), blank, later)
