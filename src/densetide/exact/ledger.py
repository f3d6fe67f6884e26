"""Who belongs where, and a journal of what the current batch changed.

Inside the engine a cluster is a *part*: a position in ``parts``, with a linked list of its rows. Parts
merge and split freely during a batch. Public cluster ids are given to them only when it ends.
"""

from typing import NamedTuple

import numpy as np

from densetide.dbscan.borders import comes_first
from densetide.dbscan.clustering import NOISE
from densetide.index.tree import NONE
from densetide.runtime.jit import helper, inner_kernel, kernel

GONE = -2  # the part, and the label, of a row that is not in the model


def _record(wide: str, narrow: str = "", flags: str = "") -> np.dtype:
    kinds = ((wide, "i8"), (narrow, "i4"), (flags, "?"))
    return np.dtype([(name, kind) for names, kind in kinds for name in names.split()], align=True)


_LINK = _record("", "next previous stamp")
# The ``old_`` fields are what the part was before the batch whose number is ``stamp``.
_PART = _record("id born old_id old_born", "first size cores old_size old_cores kept stamp")
# ``replaced`` marks the old row of a correction. Its new row takes over its past.
_ENTRY = _record("before after", "row part", "was_core is_core replaced")
_TALLY = _record("stamp parts entries touched budget queries")


class Ledger(NamedTuple):
    part_of: np.ndarray  # by row: a part, NOISE or GONE
    is_core: np.ndarray
    links: np.ndarray
    parts: np.ndarray
    journal: np.ndarray  # an entry for each row that the batch touched
    touched: np.ndarray  # the parts that the batch touched
    tally: np.ndarray  # one record


def new_ledger(
    part_of: np.ndarray, is_core: np.ndarray, parts: int, capacity: int, spare_parts: int
) -> Ledger:
    ledger = Ledger(
        np.empty(capacity, np.int32),
        np.empty(capacity, np.bool_),
        np.zeros(capacity, _LINK),
        np.zeros(parts + spare_parts, _PART),
        np.empty(capacity, _ENTRY),
        np.empty(parts + spare_parts, np.int32),
        np.zeros(1, _TALLY),
    )
    ledger.part_of[: len(part_of)], ledger.is_core[: len(part_of)] = part_of, is_core
    ledger.tally["parts"] = parts
    _enrol_rows(ledger, len(part_of))
    return ledger


@kernel
def _enrol_rows(ledger: Ledger, count: int) -> None:
    for row in range(count):
        _enrol(ledger, row)


@helper
def _enrol(ledger: Ledger, row: int) -> None:
    if ledger.part_of[row] >= 0:
        part, link = ledger.parts[ledger.part_of[row]], ledger.links[row]
        link.next, link.previous = part.first if part.size else NONE, NONE
        if part.size:
            ledger.links[part.first].previous = row
        part.first, part.size, part.cores = row, part.size + 1, part.cores + ledger.is_core[row]


@helper
def _withdraw(ledger: Ledger, row: int) -> None:
    if ledger.part_of[row] >= 0:
        part, link = ledger.parts[ledger.part_of[row]], ledger.links[row]
        if link.next != NONE:
            ledger.links[link.next].previous = link.previous
        if link.previous != NONE:
            ledger.links[link.previous].next = link.next
        else:
            part.first = link.next
        part.size, part.cores = part.size - 1, part.cores - ledger.is_core[row]


@helper
def _label(ledger: Ledger, part: int) -> int:
    return ledger.parts[part].id if part >= 0 else part


@kernel
def label_parts(ledger: Ledger, parts: np.ndarray, labels: np.ndarray) -> None:
    for at in range(len(parts)):
        labels[at] = _label(ledger, parts[at])


@helper
def _log(ledger: Ledger, row: int, past: int, replaced: bool) -> None:
    """Journal a row, once in a batch, with what the row ``past`` was before the batch."""
    tally = ledger.tally[0]
    if ledger.links[row].stamp != tally.stamp:
        entry = ledger.journal[tally.entries]
        entry.row = row
        entry.part = ledger.part_of[past]
        entry.was_core = ledger.is_core[past]
        entry.replaced = replaced
        entry.before = _label(ledger, entry.part)
        ledger.links[row].stamp, tally.entries = tally.stamp, tally.entries + 1


@helper
def _touch(ledger: Ledger, index: int) -> None:
    tally = ledger.tally[0]
    if index >= 0 and ledger.parts[index].stamp != tally.stamp:
        part = ledger.parts[index]
        part.old_id, part.old_born, part.old_size, part.old_cores = part.id, part.born, part.size, part.cores
        part.stamp, part.kept = tally.stamp, part.cores
        ledger.touched[tally.touched], tally.touched = index, tally.touched + 1


@helper
def assign(ledger: Ledger, row: int, part: int, is_core: bool) -> None:
    """The one way to change a row's standing, so that every change is journaled."""
    if ledger.part_of[row] != part or ledger.is_core[row] != is_core:
        _log(ledger, row, row, False)
        _touch(ledger, ledger.part_of[row])
        _touch(ledger, part)
        _withdraw(ledger, row)
        ledger.part_of[row], ledger.is_core[row] = part, is_core
        _enrol(ledger, row)


@helper
def new_part(ledger: Ledger) -> int:
    """Taking the last spare part ends the budget, and callers stop when that is spent."""
    tally = ledger.tally[0]
    tally.parts += 1
    tally.budget = tally.budget if tally.parts < len(ledger.parts) else 0
    return tally.parts - 1


@helper
def merge_parts(ledger: Ledger, first: int, second: int) -> int:
    """Move the smaller part's rows to the larger, and return that one."""
    if first in (second, NOISE):
        return second
    larger, smaller = (
        (first, second) if ledger.parts[first].size >= ledger.parts[second].size else (second, first)
    )
    while ledger.parts[smaller].size:
        row = ledger.parts[smaller].first
        assign(ledger, row, larger, ledger.is_core[row])
    return larger


@inner_kernel
def open_batch(ledger: Ledger, first_new: int, replaced: np.ndarray, budget: int) -> None:
    """Start a journal. ``replaced`` holds, for each new row, the row that it corrects or a negative."""
    tally = ledger.tally[0]
    tally.stamp, tally.budget, tally.queries = tally.stamp + 1, budget, 0
    for at in range(len(replaced)):
        row = first_new + at
        ledger.part_of[row], ledger.is_core[row] = GONE, False
        if replaced[at] >= 0:
            _log(ledger, replaced[at], replaced[at], True)
        _log(ledger, row, replaced[at] if replaced[at] >= 0 else row, False)
        ledger.part_of[row] = NOISE


@inner_kernel
def count_kept(ledger: Ledger) -> bool:
    """Count the cores that each part kept; say whether any cluster was born, died, merged or split."""
    tally, reshaped = ledger.tally[0], False
    for at in range(tally.entries):
        entry = ledger.journal[at]
        if entry.was_core and not entry.replaced:
            moved = ledger.part_of[entry.row] != entry.part
            ledger.parts[entry.part].kept -= moved or not ledger.is_core[entry.row]
            reshaped |= moved and ledger.is_core[entry.row]
    for at in range(tally.touched):
        part = ledger.parts[ledger.touched[at]]
        reshaped |= part.kept == 0 and part.cores + part.old_cores > 0
    return reshaped


@kernel
def rename_parts(ledger: Ledger, parts: np.ndarray, ids: np.ndarray, born: np.ndarray) -> None:
    for at in range(len(parts)):
        part = ledger.parts[parts[at]]
        row = part.first if part.id != ids[at] and part.old_size else NONE
        while row != NONE:  # these rows stayed put, but their label changes
            _log(ledger, row, row, False)
            row = ledger.links[row].next
        part.id, part.born = ids[at], born[at]


@inner_kernel
def close_batch(ledger: Ledger) -> int:
    """Complete the journal with what each row has become; return its length."""
    for at in range(ledger.tally[0].entries):
        entry = ledger.journal[at]
        entry.after, entry.is_core = _label(ledger, ledger.part_of[entry.row]), ledger.is_core[entry.row]
    return ledger.tally[0].entries


def undo_batch(ledger: Ledger) -> None:
    """Restore the rows' parts and the parts' ids. The lists are left stale, so rebuild afterwards."""
    tally = ledger.tally[0]
    entries, touched = ledger.journal[: tally["entries"]], ledger.touched[: tally["touched"]]
    ledger.part_of[entries["row"]], ledger.is_core[entries["row"]] = entries["part"], entries["was_core"]
    for field in ("id", "born", "size", "cores"):
        ledger.parts[field][touched] = ledger.parts[f"old_{field}"][touched]


@kernel
def least_cores(ledger: Ledger, coordinates: np.ndarray, parts: np.ndarray, least: np.ndarray) -> None:
    """Set ``least[part]``, for some parts, to the core row whose coordinates come first."""
    members = 0
    for part in parts:
        least[part], members = NONE, members + ledger.parts[part].size
    if 16 * members > len(coordinates):  # reading every row in order beats chasing so many links
        for part in range(len(least)):
            least[part] = NONE
        for row in range(len(coordinates)):
            _offer(ledger, coordinates, row, least)
        return
    for part in parts:
        row = ledger.parts[part].first
        while row != NONE:
            _offer(ledger, coordinates, row, least)
            row = ledger.links[row].next


@helper
def _offer(ledger: Ledger, coordinates: np.ndarray, row: int, least: np.ndarray) -> None:
    part = ledger.part_of[row]
    if ledger.is_core[row] and (
        least[part] == NONE or comes_first(coordinates[row], coordinates[least[part]])
    ):
        least[part] = row
