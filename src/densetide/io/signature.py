"""A few numbers that tell whether a file holds the rows read before, an edit of them, or other rows.

They are made from the values in the named columns, so they do not depend on how a file was saved. States
keep them, so the hashing must never change.
"""

from collections.abc import Iterable, Sequence
from dataclasses import dataclass, field
from difflib import SequenceMatcher

import numpy as np

from densetide.core.ids import read_ids
from densetide.io.follow import first_number
from densetide.io.rows import Block

BAD = 0  # the hash of any bad row

_FIRST_ROWS, _SHINGLE_ROWS, _SAMPLED_SHINGLES = 32, 8, 16
_ODD = np.uint64(0x9E3779B97F4A7C15)
_HALF = np.uint64(32)


def hash_rows(block: Block) -> np.ndarray:
    """A hash of each row of the block, good or bad, in order."""
    rows = block.rows
    if not len(rows):
        return np.full(len(block.problems), BAD, np.uint64)
    ids = None if rows.ids is None else read_ids(rows.ids).as_text().keys
    hashes = np.ones(len(rows), np.uint64)
    for column in (*rows.coordinates.T, ids, rows.weights, rows.times):
        if column is not None:
            hashes ^= column.view(np.uint64)
            hashes ^= hashes >> _HALF  # a round number has bits only at the top
            hashes *= _ODD
    hashes ^= hashes >> _HALF
    if not block.problems:
        return hashes
    with_bad = np.full(len(rows) + len(block.problems), BAD, np.uint64)
    with_bad[block.numbers - first_number(block)] = hashes
    return with_bad


@dataclass(frozen=True)
class Signature:
    """Of a file's first ``rows`` rows. A *shingle* is the hash of eight good rows in a row."""

    rows: int = 0
    digest: int = 0  # of every row and its place
    first: list[int] = field(default_factory=list)
    last: list[int] = field(default_factory=list)
    sample: list[int] = field(default_factory=list)  # the least shingles, which are a fair sample of them

    def followed_by(self, hashes: np.ndarray) -> "Signature":
        shingles = self.shingles_into(hashes)
        if len(self.sample) == _SAMPLED_SHINGLES:
            shingles = shingles[shingles < np.uint64(self.sample[-1])]
        return Signature(
            self.rows + len(hashes),
            self.digest_with(hashes),
            self.first + hashes[: _FIRST_ROWS - len(self.first)].tolist(),
            (self.last + hashes[-_SHINGLE_ROWS:].tolist())[-_SHINGLE_ROWS:],
            np.union1d(np.array(self.sample, np.uint64), shingles)[:_SAMPLED_SHINGLES].tolist(),
        )

    def digest_with(self, hashes: np.ndarray) -> int:
        factors = np.arange(2 * self.rows + 1, 2 * (self.rows + len(hashes)), 2, dtype=np.uint64)
        return (self.digest + int(hashes @ factors)) % 2**64

    def shingles_into(self, hashes: np.ndarray) -> np.ndarray:
        """The shingles that end in the rows that come next."""
        return _shingles(np.concatenate([np.array(self.last[1 - _SHINGLE_ROWS :], np.uint64), hashes]))

    def ending(self) -> list[int]:
        """The last shingle, unless its rows repeat, as they might by chance in any file."""
        is_telling = len(set(self.last)) == _SHINGLE_ROWS
        return _shingles(np.array(self.last, np.uint64)).tolist() if is_telling else []

    def starts_like(self, other: "Signature") -> bool:
        """Whether at least half of the good rows at the top are at the top of the other too, in order."""
        count = min(len(self.first), len(other.first))
        mine, theirs = (each.first[: count + (count + 1) // 2] for each in (self, other))
        mine = [row for row in mine if row != BAD]
        if set(mine).isdisjoint(theirs):
            return False
        stretches = SequenceMatcher(None, mine, theirs).get_matching_blocks()
        shared = [row for start, _, size in stretches for row in mine[start : start + size]]
        # Long files may well begin with the same repeated row, and their samples tell more.
        evidence = len(shared) if self.rows <= _FIRST_ROWS else len(set(shared))
        return 2 * evidence >= count - self.first[:count].count(BAD)


def _shingles(hashes: np.ndarray) -> np.ndarray:
    is_good = hashes != BAD
    for width in (1, 2, 4):  # each step joins two neighbouring stretches
        hashes = hashes[:-width] * (_ODD + np.uint64(2 * width)) + hashes[width:]
        is_good = is_good[:-width] & is_good[width:]
    return hashes if is_good.all() else hashes[is_good]


@dataclass
class Comparison:
    """A file against some signatures, which are named by their index."""

    whole: Signature  # of the file itself
    continued: list[int]  # it begins with exactly their rows
    resembled: list[int]  # it holds their rows in some other way
    ends_found: list[int]  # it holds their last rows


def compare(file: Iterable[np.ndarray], known: Sequence[Signature]) -> Comparison:
    """One pass over the hashes of a file's rows."""
    endings = [each.ending() for each in known]
    sought = np.unique(np.array([shingle for each in known for shingle in each.sample], np.uint64))
    sought = np.union1d(sought, np.array([shingle for ending in endings for shingle in ending], np.uint64))
    might_be_sought = np.zeros(1 << 20, bool)
    might_be_sought[sought.view(np.int64) & 0xFFFFF] = True
    whole, continued, found = Signature(), [], set()
    for hashes in file:
        for index, each in enumerate(known):
            reach = each.rows - whole.rows
            if 0 < reach <= len(hashes) and whole.digest_with(hashes[:reach]) == each.digest:
                continued.append(index)
        shingles = whole.shingles_into(hashes)
        found.update(
            np.intersect1d(shingles[might_be_sought[shingles.view(np.int64) & 0xFFFFF]], sought).tolist()
        )
        whole = whole.followed_by(hashes)
    resembled = [
        index
        for index, each in enumerate(known)
        if 4 * len(found.intersection(each.sample)) >= max(len(each.sample), 1) or each.starts_like(whole)
    ]
    ends_found = [index for index, ending in enumerate(endings) if found.intersection(ending)]
    return Comparison(whole, continued, resembled, ends_found)


def find_end(file: Iterable[np.ndarray], known: Signature) -> int | None:
    """How many of a file's rows come up to the end of the known ones, judged by the last that is still there."""
    last = [row for row in reversed(known.last) if row != BAD]
    expected = known.rows - list(reversed(known.last)).index(last[0]) if last else known.rows
    best, start = None, 0
    for hashes in file:
        for back, row in enumerate(last):
            if len(ends := np.flatnonzero(hashes == np.uint64(row)) + start + 1 + back):
                end = int(ends[np.abs(ends - expected).argmin()])
                found = (back, abs(end - expected), end)
                best = min(best or found, found)
        start += len(hashes)
    return min(best[-1], start) if best else None
