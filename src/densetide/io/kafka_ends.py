"""Whether a quiet topic has been read to its end, or only cannot be fetched."""

import math
import time
from collections.abc import Iterable

_FRESH_SECONDS = 1.0


class PartitionEnds:
    """A leader can go down without a word, so an end-of-partition event is trusted only for a moment."""

    def __init__(self) -> None:
        self.unconfirmed: dict[int, float] = {}  # the time since which each partition has been silent
        self._expiry = math.inf

    def await_end(self, partitions: Iterable[int]) -> None:
        self.unconfirmed.update(dict.fromkeys(partitions, time.monotonic()))

    def saw_messages(self, partition: int) -> None:
        self.await_end([partition])
        self._expire_soon()

    def saw_end(self, partition: int) -> None:
        self.unconfirmed.pop(partition, None)
        if not self.unconfirmed:
            self._expire_soon()

    def _expire_soon(self) -> None:
        self._expiry = min(self._expiry, time.monotonic() + _FRESH_SECONDS)

    def withdraw_stale(self, partitions: Iterable[int]) -> list[int]:
        """Stop trusting old confirmations, and return the partitions that must be asked again."""
        if time.monotonic() < self._expiry:
            return []
        stale = [partition for partition in partitions if partition not in self.unconfirmed]
        self.await_end(stale)
        self._expiry = math.inf
        return stale

    def longest_silence(self) -> float:
        """In seconds."""
        now = time.monotonic()
        return now - min(self.unconfirmed.values(), default=now)
