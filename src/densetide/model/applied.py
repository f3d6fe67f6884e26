"""Rows without ids would count twice if sent twice, so each input is known again by its values."""

import hashlib
import zlib
from dataclasses import dataclass

import numpy as np

from densetide.io import Rows

_SAMPLES, _LEAST_MATCHES = 8, 3


@dataclass(frozen=True)
class Fingerprint:
    """An input that was applied. The samples are the place and the checksum of a few rows that differ."""

    digest: str
    rows: int
    samples: list[list[int]]

    @classmethod
    def of(cls, rows: Rows) -> "Fingerprint":
        places = np.linspace(0, len(rows) - 1, _SAMPLES).round().astype(int).tolist()
        distinct = {_checksum(rows, place): place for place in places}
        samples = [[place, checksum] for checksum, place in distinct.items()]
        return cls(_digest(rows, slice(None)), len(rows), samples)

    def matches(self, rows: Rows, start: int) -> int:
        """How many of the samples are in their places, if this input begins at that row."""
        found = ((start + place, checksum) for place, checksum in self.samples)
        return sum(0 <= row < len(rows) and _checksum(rows, row) == checksum for row, checksum in found)


def rows_not_applied(rows: Rows, applied: list[Fingerprint], path: str) -> Rows:
    """The rows that an earlier input lacked, if this one has grown from it at either end; or else all."""
    edited = False
    for earlier in sorted(applied, key=lambda each: -each.rows):
        for start in {0, len(rows) - earlier.rows} if len(earlier.samples) >= _LEAST_MATCHES else {0}:
            matches, old = earlier.matches(rows, start), slice(start, start + earlier.rows)
            fits = start >= 0 and old.stop <= len(rows) and matches == len(earlier.samples)
            if fits and _digest(rows, old) == earlier.digest:
                if not edited or earlier.rows == len(rows):
                    return rows.take(slice(0, start) if start else slice(old.stop, None))
            elif matches >= max(_LEAST_MATCHES, len(earlier.samples) / 2):
                edited = True
    if edited:
        raise ValueError(
            f"{path} was applied before, and some of its rows have since been changed or removed. Without --id "
            "they cannot be told from new ones: give only the new rows, or load the file into a new state"
        )
    return rows


def bare_fingerprints(digests: list[str], rows: Rows, lengths: list[int]) -> list[Fingerprint]:
    """For inputs of which a state has only the digest: those that this input starts with, at likely lengths."""
    found = (
        (_digest(rows, slice(length)), length) for length in lengths if digests and 0 < length <= len(rows)
    )
    return [Fingerprint(digest, length, []) for digest, length in found if digest in digests]


def _columns(rows: Rows, which: slice) -> list[np.ndarray]:
    columns = (rows.coordinates, rows.weights, rows.times)
    return [
        np.ascontiguousarray(column[which]).reshape(-1).view(np.uint8)
        for column in columns
        if column is not None
    ]


def _digest(rows: Rows, which: slice) -> str:
    digest = hashlib.sha256()
    for column in _columns(rows, which):
        digest.update(column.data)
    return digest.hexdigest()[:32]


def _checksum(rows: Rows, row: int) -> int:
    return zlib.crc32(b"".join(column.data for column in _columns(rows, slice(row, row + 1))))
