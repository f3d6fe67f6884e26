"""The only use of Dask's scheduler: run some calls, and wait for their small results."""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass, field
from functools import partial
from typing import Any, TypeVar

import densetide
from densetide.core.errors import import_extra
from densetide.runtime.threads import announce, count_threads

Result = TypeVar("Result")

_LOOPBACK = "127.0.0.1"
_LEAST_WORKER_MEMORY = 1 << 30
# Dask has glibc hand back all freed memory at once, and each task would then fault its arrays in anew.
_KEEP_FREED_MEMORY = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
}


@dataclass
class Workers:
    client: Any
    _checked: set[str] = field(default_factory=set)  # the workers' addresses

    def check_versions(self) -> None:
        """Another version may cluster or write differently. Workers can join at any time."""
        if new := [address for address in self.client.nthreads() if address not in self._checked]:
            # A worker that has died gives no answer, and no results either.
            versions = self.client.run(_version_reporter(), workers=new, on_error="ignore")
            for address, version in versions.items():
                _require_same_version(f"the worker at {address}", version)
            self._checked.update(versions)

    def map(self, step: str, task: Callable[..., Result], calls: Iterable[tuple[Any, ...]]) -> list[Result]:
        """Dask runs a task again if its worker dies. A finished step is in files, so it is never repeated."""
        announce(step)
        sealed = [partial(task, *arguments) for arguments in calls]  # or Dask would search the arguments
        futures = self.client.map(
            operator.call, sealed, key=step.replace(" ", "-"), pure=False, batch_size=64
        )
        return self.gather(futures)

    def each(
        self, step: str, task: Callable[..., Result], calls: Mapping[int, tuple[Any, ...]]
    ) -> dict[int, Result]:
        return dict(zip(calls, self.map(step, task, calls.values()), strict=True))

    def gather(self, futures: list[Any]) -> list[Any]:
        from distributed import KilledWorker
        from distributed.client import FutureCancelledError

        try:
            results = list(self.client.gather(futures))
        except KilledWorker:
            raise OSError(
                "workers keep dying on one task, most likely for lack of memory; the state was not changed"
            ) from None
        except FutureCancelledError as error:
            raise OSError(f"Dask gave up the work ({error.reason}); the state was not changed") from None
        except BaseException:
            self.client.cancel(futures)
            raise
        self.check_versions()
        return results


def _version_reporter() -> Callable[[], str | None]:
    """A nested function is pickled by value, so it also runs where densetide is not installed."""

    def report() -> str | None:
        try:
            import densetide

            return str(densetide.__version__)
        except ImportError:
            return None

    return report


def _require_same_version(where: str, version: str | None) -> None:
    if version != (ours := densetide.__version__):
        theirs = f"densetide {version}" if version else "no densetide"
        raise ValueError(
            f"{where} has {theirs}, but this is densetide {ours}; install {ours} there. "
            "The state was not changed"
        )


def local_cluster(workers: int | None = None, **options: Any) -> Any:
    """One process a core, which nothing outside this machine can reach."""
    # Dask shares the memory, or a container's limit, equally, and kills a worker that outgrows its share.
    affordable = max(1, import_extra("distributed.system", "dask").MEMORY_LIMIT // _LEAST_WORKER_MEMORY)
    unlisted = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}  # Dask serves HTTP even so
    with import_extra("dask.config", "dask").set(_KEEP_FREED_MEMORY):
        return import_extra("distributed", "dask").LocalCluster(
            n_workers=workers or min(count_threads(-1), affordable),
            threads_per_worker=1,
            host=_LOOPBACK,
            dashboard_address=None,
            scheduler_kwargs=unlisted,
            silence_logs=logging.CRITICAL,
            **options,
        )


@contextmanager
def connected(scheduler: Any) -> Iterator[Workers]:
    """``scheduler`` is "local", an address, a client, or None for the current client."""
    distributed = import_extra("distributed", "dask")
    with ExitStack() as stack:
        if scheduler is None:
            try:
                scheduler = distributed.get_client()
            except ValueError:
                scheduler = "local"
        if scheduler == "local":
            scheduler = stack.enter_context(local_cluster())
        elif isinstance(scheduler, str) and ":" not in scheduler:
            raise ValueError(
                f"--scheduler takes local or an address such as tcp://host:8786, not {scheduler!r}"
            )
        if not isinstance(scheduler, distributed.Client):
            scheduler = stack.enter_context(distributed.Client(scheduler, set_as_default=False))
        workers = Workers(scheduler)
        workers.check_versions()
        # The scheduler unpickles the tasks too.
        _require_same_version("the scheduler", scheduler.run_on_scheduler(_version_reporter()))
        yield workers
