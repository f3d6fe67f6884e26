"""Run a kernel over a range in short chunks, so that threads share the work and Ctrl-C is heard."""

import numbers
import threading
from collections.abc import Callable, Iterator
from concurrent.futures import Future, ThreadPoolExecutor
from contextvars import ContextVar
from dataclasses import dataclass, field
from functools import cache
from itertools import islice
from time import perf_counter
from typing import Any, TypeVar

Item = TypeVar("Item")
Progress = Callable[[str, int, int], None]

#: Told the name of a step, how much of it is done and its total, while long work runs.
progress: ContextVar[Progress | None] = ContextVar("progress", default=None)

#: As a number of threads. Counting the cores takes a slow import, so this leaves it to work that is worth sharing.
ALL_CORES = -1

_WORTH_A_THREAD = 1.5e-3  # seconds of work left
_CHUNK_SECONDS = 4e-3


def announce(step: str) -> None:
    """Name a step whose length is not known."""
    if report := progress.get():
        report(step, 0, 0)


def count_threads(n_jobs: int | None) -> int:
    """Read ``n_jobs`` as scikit-learn does: None is one thread, -1 all cores, -2 all but one."""
    if n_jobs is None:
        return 1
    if not isinstance(n_jobs, (int, numbers.Integral)) or n_jobs == 0:
        raise ValueError(f"n_jobs must be a whole number other than 0, not {n_jobs!r}")
    return int(n_jobs) if n_jobs > 0 else max(1, _count_cores() + 1 + int(n_jobs))


@cache
def _count_cores() -> int:
    """The cores that this process may use, within its affinity and its container's CPU quota."""
    import joblib

    return int(joblib.cpu_count())


def run(step: Callable[..., Any], total: int, *arguments: Any, threads: int = 1, chunk: int = 16) -> None:
    """Call ``step(*arguments, start, stop)`` on ranges that cover ``range(total)``.

    ``chunk`` is the size of the first range; later ones are sized by the clock. With one thread the
    ranges run in order. Threads are made per call, so there is no pool for a forked child to inherit.
    """
    if total <= chunk:
        step(*arguments, 0, total)
        return
    if not getattr(step, "overloads", True):
        step(*arguments, 0, 0)  # loading or compiling the kernel must not count as work
    began = perf_counter()
    step(*arguments, 0, chunk)
    left = (perf_counter() - began) * (total / chunk - 1)
    if left < _WORTH_A_THREAD and total <= 64 * chunk:
        step(*arguments, chunk, total)
        return
    threads = count_threads(threads) if left > _WORTH_A_THREAD else 1
    job = _Job(step, arguments, total, threads, chunk)
    if threads == 1:
        job.work(4 * chunk)
        return
    with ThreadPoolExecutor(threads - 1) as pool:
        try:
            helpers = [pool.submit(job.work, chunk) for _ in range(threads - 1)]
            job.work(chunk)
        finally:
            job.claim(total, whole=True)  # after an interrupt, leave the others nothing to start
        for helper in helpers:
            helper.result()


def one_ahead(items: Iterator[Item]) -> Iterator[Item]:
    """The same items, each made in another thread while the one before is used."""
    with ThreadPoolExecutor(1) as pool:
        coming = pool.submit(lambda: list(islice(items, 1)))
        while made := coming.result():
            coming = pool.submit(lambda: list(islice(items, 1)))
            yield made[0]


class OneBehind:
    """Does one task at a time in another thread. Its error is raised by the next call."""

    def __init__(self) -> None:
        self._pool, self._task = ThreadPoolExecutor(1), list[Future[Any]]()

    def do(self, task: Callable[[], Any], wait: bool = False) -> None:
        self.finish()
        self._task.append(self._pool.submit(task))
        if wait:
            self.finish()

    def finish(self) -> None:
        if self._task:
            self._task.pop().result()


@dataclass
class _Job:
    step: Callable[..., Any]
    arguments: tuple[Any, ...]
    total: int
    threads: int
    claimed: int
    lock: threading.Lock = field(default_factory=threading.Lock)

    def claim(self, size: int, whole: bool = False) -> tuple[int, int]:
        with self.lock:
            start, left = self.claimed, self.total - self.claimed
            if self.threads > 1 and not whole:  # ranges shrink near the end, so threads finish together
                size = min(size, max(left // self.threads, self.total // 64, 1))
            self.claimed += min(size, left)
            return start, self.claimed

    def work(self, size: int) -> None:
        report = progress.get()
        while self.claimed < self.total:
            start, stop = self.claim(size)
            began = perf_counter()
            self.step(*self.arguments, start, stop)
            size = max(1, int((stop - start) * min(4.0, _CHUNK_SECONDS / (perf_counter() - began + 1e-9))))
            if report:
                report(self.step.__name__.strip("_").replace("_", " "), stop, self.total)
