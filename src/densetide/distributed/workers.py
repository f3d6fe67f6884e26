"""The only use of Dask's scheduler: run some calls, and wait for their small results."""

import logging
import operator
from collections.abc import Callable, Iterable, Mapping
from contextlib import ExitStack
from functools import cached_property, partial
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


class Workers(ExitStack):
    """They are reached, or started, when first needed. Leaving the block stops what was started."""

    def __init__(self, scheduler: Any) -> None:
        """``scheduler`` is "local", an address, a client, or None for the current client."""
        if isinstance(scheduler, str) and scheduler != "local" and ":" not in scheduler:
            raise ValueError(
                f"--scheduler takes local or an address such as tcp://host:8786, not {scheduler!r}"
            )
        super().__init__()
        self._scheduler = scheduler
        self._checked: set[str] = set()  # the workers' addresses

    @cached_property
    def client(self) -> Any:
        distributed, scheduler = import_extra("distributed", "dask"), self._scheduler
        if scheduler is None:
            try:
                scheduler = distributed.get_client()
            except ValueError:
                scheduler = "local"
        if scheduler == "local":
            scheduler = self.enter_context(local_cluster())
        if not isinstance(scheduler, distributed.Client):
            scheduler = self.enter_context(distributed.Client(scheduler, set_as_default=False))
        self._check_workers(scheduler)
        # The scheduler unpickles the tasks too.
        _require_same_version("the scheduler", scheduler.run_on_scheduler(_version_reporter()))
        return scheduler

    def check_versions(self) -> None:
        """Another version may cluster or write differently. Workers can join at any time."""
        self._check_workers(self.client)

    def _check_workers(self, client: Any) -> None:
        if new := [address for address in client.nthreads() if address not in self._checked]:
            # A worker that has died gives no answer, and no results either.
            versions = client.run(_version_reporter(), workers=new, on_error="ignore")
            for address, version in versions.items():
                _require_same_version(f"the worker at {address}", version)
            self._checked.update(versions)

    def map(self, step: str, task: Callable[..., Result], calls: Iterable[tuple[Any, ...]]) -> list[Result]:
        """Dask runs a task again if its worker dies. A finished step is in files, so it is never repeated."""
        sealed = [partial(task, *arguments) for arguments in calls]  # or Dask would search the arguments
        if not sealed:
            return []
        announce(step)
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
