"""Cutting text into runs of whole records, and finding the place again after a restart."""

import time
import zlib
from collections.abc import Callable, Iterator
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from densetide.io.limits import MAX_LINE_BYTES

TOO_LONG = f"the line is longer than {MAX_LINE_BYTES >> 20} MB"
HEAD_BYTES = 1 << 16
RECENT_BYTES = 256
_QUOTE_PATIENCE = 0.5  # seconds that a pipe may hold rows back behind an open quote


@dataclass
class Run:
    """Whole records, each with its newline. Empty while a pipe is idle."""

    data: bytes
    line: int  # of the first record, from 1
    count: int = 0  # of lines
    position: dict[str, Any] = field(default_factory=dict)
    too_long: bool = False  # stands for one line, which was dropped


class Lines:
    def __init__(self, pieces: Iterator[bytes], *, is_pipe: bool = False, resumable: bool = False) -> None:
        self._pieces = pieces
        self._is_pipe = is_pipe
        self._resumable = resumable
        self._checksum = 0  # of all the text before ``offset``
        self._head = b""
        self.pending = b""
        self.ended = False
        self.offset = 0
        self.line = 1
        self.repeats_line = False  # the first line to come was half written when last read
        self._tail = 0  # the length of a last line that was read without its newline
        self._recent = b""
        self._dropping = False

    def fill(self) -> None:
        piece = next(self._pieces, None)
        if piece is None:
            self.ended = True
        else:
            self._head += piece[: HEAD_BYTES - len(self._head)]
            self.pending += piece

    def drop(self, size: int) -> None:
        self.line += self.pending.count(b"\n", 0, size)
        self._skip(size)

    def position(self) -> dict[str, Any]:
        return {
            "offset": self.offset,
            "line": self.line,
            "tail": self._tail,
            "dropping": self._dropping,
            "head": self._fingerprint(self.offset + self._tail),
            "recent": zlib.crc32(self._recent),
        }

    def _checked_position(self, rest: bytes = b"") -> dict[str, Any]:
        """With the size and checksum of all that was read, which ends in ``rest`` beyond ``offset``."""
        if not self._resumable:
            return self.position()
        return self.position() | {
            "size": self.offset + len(rest),
            "checksum": zlib.crc32(rest, self._checksum),
        }

    def _fingerprint(self, size: int) -> int:
        return zlib.crc32(self._head[:size])

    def reach(self, position: dict[str, Any]) -> bool:
        """Whether this is the text that ``position`` was taken in. If not, this object is spent."""
        size = position["offset"] + position["tail"]
        while len(self._head) < min(size, HEAD_BYTES) and not self.ended:
            self.fill()
        if self._fingerprint(size) != position["head"]:
            return False
        while self.offset + len(self.pending) < size + 2 and not self.ended:
            self._skip(min(len(self.pending), position["offset"] - self.offset))
            self.fill()
        if self.offset + len(self.pending) < size:
            return False
        self._skip(max(0, position["offset"] - self.offset))
        if self.offset == position["offset"] and zlib.crc32(self._recent) != position["recent"]:
            return False
        self.line, self._dropping = max(self.line, position["line"]), position["dropping"]
        if position["tail"] and self.offset == position["offset"]:
            after = self.pending[position["tail"] :][:1]
            if not after:
                self._tail, self.pending = position["tail"], b""
            elif after in b"\r\n":
                self.drop(position["tail"])
            else:
                self.repeats_line = bool(self.pending[: position["tail"]].strip())
        return True

    def _skip(self, size: int) -> None:
        if size > 0:
            if self._resumable:
                self._checksum = zlib.crc32(memoryview(self.pending)[:size], self._checksum)
            self._recent = (self._recent + self.pending[max(0, size - RECENT_BYTES) : size])[-RECENT_BYTES:]
            self.offset += size
            self.pending = self.pending[size:]

    def runs(self, whole_records: Callable[[bytes], int] = len) -> Iterator[Run]:
        """``whole_records`` says how much of some whole lines is sure to be whole records."""
        held_since = None
        while self.pending or not self.ended:
            first_end = self.pending.find(b"\n")
            if self._dropping or (first_end if first_end >= 0 else len(self.pending)) > MAX_LINE_BYTES:
                yield from self._drop_long_line()
                continue
            data = self.pending[: self.pending.rfind(b"\n") + 1]
            size = whole_records(data)
            held_since = (held_since or time.monotonic()) if size < len(data) else None
            stale = self._is_pipe and held_since and time.monotonic() - held_since > _QUOTE_PATIENCE
            if stale or len(data) - size > MAX_LINE_BYTES:
                size, held_since = len(data), None
            if self.ended and not size:
                yield self._unended_run()
                return
            data, line = data[:size], self.line
            count = int(np.count_nonzero(np.frombuffer(data, np.uint8) == ord("\n")))
            self._skip(size)
            self.line += count
            yield Run(data, line, count, self._checked_position())
            if not self.ended:
                self.fill()

    def _unended_run(self) -> Run:
        """The last record, which lacks its newline or a closing quote, and so may yet grow.

        The position stays before a line without its newline.
        """
        data, line = self.pending.removesuffix(b"\n") + b"\n", self.line
        self.drop(self.pending.rfind(b"\n") + 1)
        tail, self.pending = self.pending, b""
        self._tail = len(tail)
        return Run(data, line, data.count(b"\n"), self._checked_position(tail) | {"unended": True})

    def _drop_long_line(self) -> Iterator[Run]:
        if not self._dropping:  # report it first, so that a refusal does not wait for its end
            self._dropping = True
            yield Run(b"", self.line, 1, self.position(), too_long=True)
        while b"\n" not in self.pending and not self.ended:
            self._skip(len(self.pending))
            self.fill()
            yield Run(b"", self.line, 0, self.position())
        self._dropping = b"\n" not in self.pending
        self.drop(self.pending.find(b"\n") + 1 or len(self.pending))
