"""Which rows have left a sliding window, at a cost that follows their number."""

import heapq

import numpy as np


class Expiry:
    """Each batch is a run sorted by time, and a heap orders the runs by their oldest row."""

    def __init__(self) -> None:
        self._runs: list[tuple[float, int, np.ndarray, np.ndarray]] = []

    def add(self, first_row: int, times: np.ndarray) -> None:
        order = np.argsort(times, kind="stable")
        self._push(times[order], first_row + order)

    def _push(self, times: np.ndarray, rows: np.ndarray) -> None:
        if len(rows):
            heapq.heappush(self._runs, (float(times[0]), int(rows[0]), times, rows))

    def due(self, cutoff: float) -> np.ndarray:
        """The rows whose time is at or before the cutoff. Some may have been deleted already."""
        found, pending = [np.empty(0, np.int64)], [0]
        while pending:
            at = pending.pop()
            if at < len(self._runs) and self._runs[at][0] <= cutoff:
                _, _, times, rows = self._runs[at]
                found.append(rows[: times.searchsorted(cutoff, "right")])
                pending += (2 * at + 1, 2 * at + 2)
        return np.concatenate(found)

    def forget(self, cutoff: float) -> None:
        while self._runs and self._runs[0][0] <= cutoff:
            _, _, times, rows = heapq.heappop(self._runs)
            due = times.searchsorted(cutoff, "right")
            self._push(times[due:], rows[due:])
