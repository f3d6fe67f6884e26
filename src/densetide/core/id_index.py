"""Find a row by its id."""

import numpy as np

from densetide.core.ids import Ids
from densetide.runtime.jit import helper, kernel

ABSENT = -1

_SIEVE_CELLS = 32  # for each id that is sought

_Column = tuple[np.ndarray, np.ndarray, np.ndarray]


class IdIndex:
    """The ids of rows that are only ever appended, in a hash table that holds each id's latest row."""

    def __init__(self, is_text: bool, capacity: int, scans: int = 0) -> None:
        """So many searches for a few ids scan the rows, which is far cheaper than filling the table for them."""
        self._scans, self._entered = scans, 0
        self._room = Ids.of_integers(np.empty(capacity, np.int64))
        if is_text:
            self._room.offsets = np.zeros(capacity + 1, np.int64)
        self._table = np.zeros(max(32, 1 << (capacity + capacity // 4).bit_length()), np.int32)
        self._count = 0
        self._serial = 0  # so many of the first ids are consecutive integers, which need no table
        self.is_text = is_text

    def first(self, count: int) -> Ids:
        """The ids of the first rows, as a view."""
        room = self._room
        if not self.is_text:
            return Ids.of_integers(room.keys[:count])
        return Ids(room.keys[:count], room.offsets[: count + 1], room.text[: room.offsets[count]])

    def take(self, rows: np.ndarray) -> Ids:
        return self._room.take(rows)

    def append(self, ids: Ids) -> int:
        """Add ids of this index's kind. On the first call, returns how many of them are repeats."""
        room, start, stop = self._room, self._count, self._count + len(ids)
        room.keys[start:stop] = ids.keys
        if self.is_text and len(ids):
            used = room.offsets[start]
            if used + len(ids.text) > len(room.text):
                room.text = np.concatenate([room.text[:used], np.empty(used + 2 * len(ids.text), np.uint8)])
            room.text[used : used + len(ids.text)] = ids.text
            room.offsets[start : stop + 1] = ids.offsets + used
        self._count = stop
        if not start and stop and int(ids.keys[-1]) - int(ids.keys[0]) == stop - 1 and _is_ascending(ids):
            self._serial = self._entered = stop
            self._scans = 0
        return 0 if self._scans else self._enter_rows()

    def _enter_rows(self) -> int:
        room, stop = self._room, self._count
        repeats = _enter_rows(self._table, (room.keys, room.offsets, room.text), self._entered, stop)
        self._entered, self._scans = stop, 0
        return repeats

    def _scan(self, ids: Ids) -> np.ndarray:
        held = self.first(self._count)
        rows = rows_among(held, ids)
        return np.append(rows, ABSENT)[rows_of(held.take(rows), ids)]

    def find(self, ids: Ids) -> np.ndarray:
        """The latest row of each id, or ABSENT."""
        if ids.is_text and not self.is_text:
            integers, valid = ids.as_integers()
            return np.where(valid, self.find(integers), ABSENT)
        if self._scans and len(ids):
            self._scans -= 1
            if self._scans and len(ids) * _SIEVE_CELLS < self._count:
                return self._scan(ids.as_text() if self.is_text else ids)
        if self._entered < self._count and len(ids):
            self._enter_rows()
        room, rows, ids = self._room, np.empty(len(ids), np.int64), ids.as_text() if self.is_text else ids
        _find_rows(
            self._table,
            (room.keys, room.offsets, room.text),
            (ids.keys, ids.offsets, ids.text),
            self._serial,
            rows,
        )
        return rows


def rows_of(ids: Ids, wanted: Ids) -> np.ndarray:
    """The last row of ``ids`` that holds each of the ``wanted``, or ABSENT."""
    index = IdIndex(ids.is_text, len(ids))
    index.append(ids)
    return index.find(wanted)


def contains(ids: Ids, wanted: Ids) -> np.ndarray:
    return rows_of(ids, wanted) != ABSENT


def rows_among(ids: Ids, wanted: Ids) -> np.ndarray:
    """The rows of ``ids`` that hold one of the ``wanted``. If those are few, their low bits rule out most rows."""
    if ids.is_text != wanted.is_text or len(wanted) * _SIEVE_CELLS > len(ids):
        return np.flatnonzero(contains(wanted, ids))
    sieve = np.zeros(1 << (len(wanted) * _SIEVE_CELLS).bit_length(), bool)
    sieve[wanted.keys & len(sieve) - 1] = True
    rows = np.flatnonzero(sieve.take(ids.keys & len(sieve) - 1))
    return rows[contains(wanted, ids.take(rows))]


def _is_ascending(ids: Ids) -> bool:
    return not ids.is_text and bool((ids.keys[1:] > ids.keys[:-1]).all())


def last_rows(ids: Ids) -> np.ndarray | None:
    """For each row, the last row that has its id; None when no id is repeated."""
    if len(ids) < 2 or _is_ascending(ids):
        return None
    index = IdIndex(ids.is_text, len(ids))
    return index.find(ids) if index.append(ids) else None


@helper
def _cell_of(table: np.ndarray, held: _Column, ids: _Column, row: int) -> int:
    """The cell that holds an id's row plus one, or the empty cell where it belongs.

    Sixteen consecutive integers share a cache line, and a collision moves on to the next line.
    """
    keys, offsets, text = ids
    mixed = (keys[row] >> 4) * -0x61C8864680B583EB
    mixed = (mixed ^ mixed >> 32) * -0x61C8864680B583EB >> 32
    cell = (mixed & ~15 | (mixed + keys[row]) & 15) & (len(table) - 1)
    while table[cell]:
        other = table[cell] - 1
        if held[0][other] == keys[row] and (len(offsets) == 0 or _same_text(held, other, offsets, text, row)):
            break
        cell = (cell + 17) & (len(table) - 1)
    return cell


@helper
def _same_text(held: _Column, other: int, offsets: np.ndarray, text: np.ndarray, row: int) -> bool:
    start, length = held[1][other], offsets[row + 1] - offsets[row]
    same = held[1][other + 1] - start == length
    for at in range(length if same else 0):
        same &= held[2][start + at] == text[offsets[row] + at]
    return same


@kernel
def _enter_rows(table: np.ndarray, held: _Column, start: int, stop: int) -> int:
    known = 0
    for row in range(start, stop):
        cell = _cell_of(table, held, held, row)
        known, table[cell] = known + (table[cell] != 0), row + 1
    return known


@kernel
def _find_rows(table: np.ndarray, held: _Column, ids: _Column, serial: int, rows: np.ndarray) -> None:
    for row in range(len(rows)):
        rows[row] = table[_cell_of(table, held, ids, row)] - 1
        if rows[row] == ABSENT and serial and held[0][0] <= ids[0][row] <= held[0][serial - 1]:
            rows[row] = ids[0][row] - held[0][0]
