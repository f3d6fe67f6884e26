"""Rows in pages by place, like the disk pages of the paper's R*-tree, so that a run rewrites only a few.

A page is its rows' columns, one after another, and then the text of their ids. The *directory* has the
number of rows and the checksum of each page.
"""

import zlib
from collections.abc import Iterator
from dataclasses import dataclass
from itertools import groupby, pairwise, starmap
from typing import NamedTuple

import numpy as np

from densetide.core.ids import Ids
from densetide.core.metrics import MAX_COLUMNS
from densetide.core.state import State, require
from densetide.exact.batch import Batch
from densetide.index.distance import LEAF
from densetide.model.parts import Edit, Key, Store, damaged
from densetide.model.rows import StoredRows
from densetide.runtime.threads import one_ahead

PAGE_ROWS = 256  # at most, in a new page
HOMELESS = -1
_PAGE_BYTES = 7400  # with room to grow inside one of a database's own pages
_LEAST_ROWS = 16  # however wide they are
_BYTES_AT_ONCE = 1 << 22
_TYPES = {
    "ids": ("<i8",),
    "id_lengths": ("<i4",),
    "coordinates": ("<f8",),
    "weights": ("<f8",),
    "times": ("<f8",),
    "serials": ("<i4", "<i8"),
    "labels": ("<i4", "<i8"),
    "is_core": ("|b1",),
}


class Column(NamedTuple):
    name: str
    dtype: str
    width: int

    @property
    def bytes(self) -> int:
        return np.dtype(self.dtype).itemsize * self.width


@dataclass(frozen=True)
class Directory:
    """The arrays have an entry for each page number. A page of no rows is not stored."""

    columns: tuple[Column, ...]
    sizes: np.ndarray
    checksums: np.ndarray

    @classmethod
    def from_state(cls, state: State) -> "Directory":
        columns = tuple(Column(*column) for column in state.facts["columns"])
        sizes = state.array("page_sizes", np.int64, None)
        require(
            all(
                each.dtype in _TYPES[each.name] and each.width == 1
                for each in columns
                if each.name != "coordinates"
            ),
            "the columns",
        )
        require(
            [each.dtype for each in columns if each.name == "coordinates" and 0 <= each.width <= MAX_COLUMNS]
            == ["<f8"],
            "the columns",
        )
        require(sizes.min(initial=0) >= 0, "the pages")
        return cls(columns, sizes, state.array("page_checksums", np.int64, len(sizes)))

    @property
    def width(self) -> int:
        """The number of coordinates, which a table keeps when its last row goes. It is 0 before the first."""
        return next(each.width for each in self.columns if each.name == "coordinates")

    def state(self) -> State:
        return State(
            "rows", {"columns": self.columns}, {"page_sizes": self.sizes, "page_checksums": self.checksums}
        )


NO_PAGES = Directory((), np.empty(0, np.int64), np.empty(0, np.int64))


def read_pages(store: Store, directory: Directory) -> tuple[StoredRows, np.ndarray]:
    """The rows of all pages, and the page of each."""
    sizes, count = directory.sizes.tolist(), int(directory.sizes.sum())
    if sum(sizes) * sum(each.bytes for each in directory.columns) > store.size():
        raise damaged(store, "pages are missing")
    arrays = {each.name: np.empty(count * each.width, each.dtype) for each in directory.columns}
    numbers, row, text = list[int](), 0, bytearray()
    for pages in _checked_pages(store, directory):
        for size, alike in groupby(sorted(pages, key=sizes.__getitem__), sizes.__getitem__):
            group = list(alike)
            text += _decode([pages[number] for number in group], size, directory.columns, arrays, row)
            numbers += group
            row += size * len(group)
    if sorted(numbers) != np.flatnonzero(directory.sizes).tolist():
        raise damaged(store, "pages are missing")

    if "id_lengths" in arrays:
        ends = np.append(0, np.cumsum(arrays["id_lengths"], dtype=np.int64))
        arrays |= {"ids": np.frombuffer(text, np.uint8), "ids_ends": ends}
    ids, coordinates = Ids.from_arrays(arrays, "ids"), arrays["coordinates"].reshape(count, directory.width)
    values = Batch(coordinates, ids, arrays.get("weights"), arrays.get("times"))
    rows = StoredRows(values, arrays["serials"], arrays["labels"], arrays["is_core"])
    return rows, np.repeat(np.array(numbers, np.int32), directory.sizes[numbers])


def _checked_pages(store: Store, directory: Directory) -> Iterator[dict[int, bytes]]:
    """Some megabytes at a time, by number."""
    checksums, pages, held = directory.checksums.tolist(), {}, 0
    for number, data in store.read("page"):
        if number >= len(checksums) or zlib.crc32(data) != checksums[number]:
            raise damaged(store, "a checksum is wrong")
        pages[number], held = data, held + len(data)
        if held >= _BYTES_AT_ONCE // 4:
            yield pages
            pages, held = {}, 0
    yield pages


def _decode(
    pages: list[bytes], size: int, columns: tuple[Column, ...], arrays: dict[str, np.ndarray], row: int
) -> bytes:
    """Copy pages of so many rows each into the columns' arrays, from a row on. Returns the text of their ids."""
    length, text = size * sum(each.bytes for each in columns), b""
    if "id_lengths" in arrays:
        text, pages = b"".join(page[length:] for page in pages), [page[:length] for page in pages]
    require(size and sum(map(len, pages)) == length * len(pages), "the pages")
    block, at = np.frombuffer(b"".join(pages), np.uint8).reshape(len(pages), length), 0
    for column in columns:
        target = arrays[column.name].view(np.uint8)[row * column.bytes :][: len(pages) * size * column.bytes]
        target.reshape(len(pages), -1)[:] = block[:, at : at + size * column.bytes]
        at += size * column.bytes
    return text


def columns_of(rows: StoredRows, largest_number: int) -> tuple[Column, ...]:
    """Serials and labels take four bytes while they fit."""
    values, number = rows.values, "<i4" if largest_number < 2**31 else "<i8"
    return (
        Column("id_lengths", "<i4", 1) if rows.ids.is_text else Column("ids", "<i8", 1),
        Column("coordinates", "<f8", values.coordinates.shape[1]),
        *(Column(name, "<f8", 1) for name in ("weights", "times") if getattr(values, name) is not None),
        Column("serials", number, 1),
        Column("labels", number, 1),
        Column("is_core", "|b1", 1),
    )


class Paging(NamedTuple):
    """The pages to write. One of no rows is removed."""

    numbers: np.ndarray
    sizes: np.ndarray
    members: np.ndarray | None  # the rows of each in turn; None if that is all rows, in order


def in_arrival_order(count: int, columns: tuple[Column, ...]) -> Paging:
    """Large pages that take no sorting to write or to read. A run cuts those that it touches by place."""
    sizes = _cut(count, max(_BYTES_AT_ONCE // sum(each.bytes for each in columns), 1))
    return Paging(np.arange(len(sizes)), sizes, None)


def by_place(
    pages: np.ndarray, is_stale: np.ndarray, slots: np.ndarray, columns: tuple[Column, ...]
) -> Paging:
    """The pages to write. ``pages`` has each row's, and is changed. ``slots`` are the rows' places in the tree.

    A new row joins the page of a row in its leaf, and so do the rows of a page that has shrunk. Those that
    find none, and the rows of a page that has grown too large, are cut into new pages in the tree's order.
    """
    usual = min(PAGE_ROWS, max(_PAGE_BYTES // sum(each.bytes for each in columns), _LEAST_ROWS))
    is_stale = np.append(is_stale, True)  # the last entry is for HOMELESS
    if len(is_stale) == 1:
        homeless, homed = _in_tree_order(slots), np.empty(0, np.int64)
    else:
        moving = _rehome(pages, is_stale, slots, usual)
        homeless, homed = moving[pages[moving] == HOMELESS], moving[pages[moving] != HOMELESS]
        homeless, homed = (
            homeless[np.argsort(slots[homeless])],
            homed[np.argsort(pages[homed], kind="stable")],
        )
    stale = np.flatnonzero(is_stale[:-1])
    sizes, new_sizes = np.bincount(pages[homed], minlength=len(is_stale))[stale], _cut(len(homeless), usual)
    new = np.append(stale[sizes == 0], len(is_stale) - 1 + np.arange(len(new_sizes)))[: len(new_sizes)]
    kept, members = ~np.isin(stale, new), np.append(homed, homeless) if len(homed) else homeless
    return Paging(np.append(stale[kept], new), np.append(sizes[kept], new_sizes), members)


def _rehome(pages: np.ndarray, is_stale: np.ndarray, slots: np.ndarray, usual: int) -> np.ndarray:
    """Move rows to the pages beside them, or leave them HOMELESS. Returns the rows of all stale pages."""

    def page_sizes(rows: np.ndarray) -> np.ndarray:
        numbers = pages[rows] + 1
        return np.bincount(numbers)[numbers]

    moving = np.flatnonzero(is_stale.take(pages))
    homeless = moving[(pages[moving] == HOMELESS) | (page_sizes(moving) < usual // 4)]
    if len(homeless):
        pages[homeless] = HOMELESS
        pages[homeless] = _pages_beside(homeless, pages, slots)
        is_stale[pages[homeless]] = True
        moving = np.flatnonzero(is_stale.take(pages))
    pages[moving[page_sizes(moving) > 2 * usual]] = HOMELESS
    return moving


def _pages_beside(rows: np.ndarray, pages: np.ndarray, slots: np.ndarray) -> np.ndarray:
    """For each of some rows, the page of any other in its leaf, or HOMELESS."""
    leaves = slots // LEAF
    is_wanted = np.zeros(leaves.max() + 1, bool)
    is_wanted[leaves[rows]] = True
    beside = np.flatnonzero(is_wanted[leaves])
    beside = beside[pages[beside] != HOMELESS]
    page_of_leaf = np.full(len(is_wanted), HOMELESS, pages.dtype)
    page_of_leaf[leaves[beside]] = pages[beside]
    return page_of_leaf[leaves[rows]]


def _in_tree_order(slots: np.ndarray) -> np.ndarray:
    in_slot = np.full(int(slots.max(initial=0)) + 1, -1, np.int32)
    in_slot[slots] = np.arange(len(slots), dtype=np.int32)
    return in_slot[in_slot >= 0]


def _cut(count: int, most: int) -> np.ndarray:
    """Sizes that are as equal as can be."""
    return np.diff(np.linspace(0, count, -(-count // most) + 1).round().astype(np.int64))


def resized(old: Directory, columns: tuple[Column, ...], paging: Paging) -> Directory:
    """The directory for these pages. ``write_pages`` fills in their checksums."""
    room = (0, max(int(paging.numbers.max(initial=-1)) + 1 - len(old.sizes), 0))
    new = Directory(columns, np.pad(old.sizes, room), np.pad(old.checksums, room))
    new.sizes[paging.numbers] = paging.sizes
    return new


def write_pages(rows: StoredRows, paging: Paging, directory: Directory) -> Iterator[Edit]:
    ends = np.append(0, np.cumsum(paging.sizes))
    row_bytes = sum(each.bytes for each in directory.columns)
    groups = np.flatnonzero(np.diff(ends[:-1] * row_bytes // _BYTES_AT_ONCE, prepend=-1))

    def encode(first: int, last: int) -> list[Edit]:
        start, stop = ends[first], ends[last]
        members = (
            np.arange(start, stop) if paging.members is None else paging.members[start:stop].astype(np.int64)
        )
        pages = list(
            _encode(rows.take(members), (ends[first : last + 1] - start).tolist(), directory.columns)
        )
        numbers = paging.numbers[first:last]
        directory.checksums[numbers] = list(map(zlib.crc32, pages))
        return [
            (Key("page", number), data or None) for number, data in zip(numbers.tolist(), pages, strict=True)
        ]

    for edits in one_ahead(starmap(encode, pairwise([*groups.tolist(), len(paging.sizes)]))):
        yield from edits


def _encode(rows: StoredRows, bounds: list[int], columns: tuple[Column, ...]) -> Iterator[bytes]:
    ids, values = rows.ids, rows.values
    arrays = {"ids": ids.keys, "id_lengths": np.diff(ids.offsets), "coordinates": values.coordinates}
    arrays |= {"weights": values.weights, "times": values.times, **vars(rows)}  # type: ignore[dict-item]
    sources = [
        (np.ascontiguousarray(arrays[each.name], each.dtype).reshape(-1).view(np.uint8).data, each.bytes)
        for each in columns
    ]
    for start, stop in pairwise(bounds):
        pieces = [source[start * width : stop * width] for source, width in sources]
        if ids.is_text:
            pieces.append(ids.text.data[ids.offsets[start] : ids.offsets[stop]])
        yield b"".join(pieces)
