"""From rows as they were read to one batch for the exact engine."""

from collections.abc import Iterator
from contextlib import contextmanager
from dataclasses import dataclass, field

import numpy as np

from densetide.core.errors import RowError
from densetide.core.id_index import last_rows
from densetide.core.ids import Ids, read_ids
from densetide.exact.planning import NO_ROWS, RepeatedIdError
from densetide.io import Rows
from densetide.model.applied import Fingerprint

NO_IDS = Ids.of_integers(np.empty(0, np.int64))


@dataclass(frozen=True)
class Request:
    """What a source asks of a table that one machine holds."""

    rows: Rows
    delete: Ids = field(default_factory=lambda: NO_IDS)
    snapshot: bool = False  # the rows are the whole table
    digest: str = ""
    inputs: tuple[Fingerprint, ...] = ()
    skipped: list[str] = field(default_factory=list)
    figures: dict[str, int] = field(default_factory=dict)


@dataclass
class Sorted:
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


def sort_out(rows: Rows, first_number: int) -> Sorted:
    """Rows without ids are numbered from ``first_number``. In a change log, an id's last entry wins."""
    ids = read_ids(np.arange(first_number, first_number + len(rows)) if rows.ids is None else rows.ids)
    empty = is_blank(rows.coordinates)
    if rows.ops is None and not empty.any():
        return Sorted(rows, ids, NO_IDS, NO_IDS, NO_ROWS, NO_ROWS)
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
    return Sorted(rows.take(kept), ids.take(kept), ids.take(blank), ids.take(deleted), blank, later)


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
