"""Tell a file that was cut off from one that merely has no final newline, by what the model knows."""

import numpy as np

from densetide.core.id_index import ABSENT, contains
from densetide.core.ids import read_ids
from densetide.io import Rows
from densetide.model.whole import WholeTable

_LOOKED_AT = 3  # rows after the file's last one, which a snapshot that was cut off would all lack
_REACH = 1000  # rows from the end, among which to find one that the model has


def refuse_cut_off(table: WholeTable, rows: Rows, judge_missing_rows: bool) -> None:
    """Where a last line has no newline, refuse a value that is the start of the stored one, or missing rows."""
    for last in rows.unended:
        if _is_cut_short(table, rows.take(slice(last, last + 1))):
            sign = "its value is the start of the one that the model has"
        elif judge_missing_rows and _lacks_what_followed(table, rows, last):
            sign = "the rows that used to follow it are missing"
        else:
            continue
        raise ValueError(
            f"{rows.where(last)}: the file seems cut off here, as this line has no newline and {sign}. "
            "Nothing was changed. Fetch the file again or, if it is whole, end it with a newline"
        )


def _is_cut_short(table: WholeTable, row: Rows) -> bool:
    with table.engine.reading() as store:
        found = store.find(read_ids(row.ids))
        if found[0] == ABSENT or (row.ops is not None and row.ops[0]):
            return False
        stored = store.all_rows().take(found)
    old = np.append(stored.coordinates, stored.weights_or_ones())
    new = np.append(row.coordinates, 1.0 if row.weights is None else row.weights)
    if len(differing := np.flatnonzero(old != new)) != 1:
        return False
    before, after = (np.format_float_positional(values[differing[0]], trim="-") for values in (old, new))
    return after == "nan" or before.startswith(after)


def _lacks_what_followed(table: WholeTable, rows: Rows, last: int) -> bool:
    ids = read_ids(rows.ids)
    with table.engine.reading() as store:
        found = store.find(ids.take(np.arange(max(last - _REACH, 0), last + 1)))
        if not len(known := found[found != ABSENT]):
            return False
    serials = table.rows.serials
    later = np.flatnonzero(serials > serials[known[-1]])
    followers = table.rows.ids.take(later[np.argsort(serials[later])[:_LOOKED_AT]])
    return len(followers) == _LOOKED_AT and not contains(ids, followers).any()
