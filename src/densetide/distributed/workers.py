"""The only use of Dask's scheduler: run some calls, and wait for their small results."""

import logging
import operator
from collections.abc import Callable, Iterable, Iterator, Mapping
from contextlib import ExitStack, contextmanager
from dataclasses import dataclass
from functools import partial
from typing import Any, TypeVar

from densetide.core.errors import import_extra
from densetide.runtime.threads import announce, count_threads

Result = TypeVar("Result")

_LOOPBACK = "127.0.0.1"
# Dask has glibc hand back all freed memory at once, and each task would then fault its arrays in anew.
_KEEP_FREED_MEMORY = {
    "distributed.nanny.pre-spawn-environ.MALLOC_TRIM_THRESHOLD_": 256 << 20,
    "distributed.nanny.pre-spawn-environ.MALLOC_MMAP_THRESHOLD_": 32 << 20,
}


@dataclass
class Workers:
    client: Any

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
            return list(self.client.gather(futures))
        except KilledWorker:
            raise OSError(
                "workers keep dying on one task, most likely for lack of memory; the state was not changed"
            ) from None
        except FutureCancelledError as error:
            raise OSError(f"Dask gave up the work ({error.reason}); the state was not changed") from None
        except BaseException:
            self.client.cancel(futures)
            raise


def local_cluster(workers: int | None = None, **options: Any) -> Any:
    """One process a core, which nothing outside this machine can reach."""
    unlisted = {"dashboard": False, "dashboard_address": f"{_LOOPBACK}:0"}  # Dask serves HTTP even so
    with import_extra("dask.config", "dask").set(_KEEP_FREED_MEMORY):
        return import_extra("distributed", "dask").LocalCluster(
            n_workers=workers or count_threads(-1),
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
        yield Workers(scheduler)
