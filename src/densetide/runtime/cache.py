"""Compiled kernels on disk. A file that is stale, damaged or missing costs a compile, and nothing else."""

import hashlib
import os
import pickle
import zlib
from collections.abc import Callable
from contextlib import suppress
from functools import cache
from pathlib import Path
from typing import Any

import numba
from numba.core import caching
from platformdirs import user_cache_path


@cache
def cache_folder() -> str | None:
    """Name the cache after all kernel sources: Numba misses edits to a helper in another file."""
    runtime = Path(__file__).parent
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for parent, folders, names in os.walk(runtime.parent):
        folders[:] = sorted(set(folders) - {"__pycache__"})
        for name in sorted(name for name in names if name.endswith(".py") and name[:-3].isidentifier()):
            source = Path(parent, name).read_bytes()
            if b".jit" in source or b"import jit" in source or parent == str(runtime):
                digest.update(source)
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("densetide")) / digest.hexdigest()[:16]
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else None


class KernelCache(caching.FunctionCache):
    def __init__(self, function: Callable[..., Any], folder: str) -> None:
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder  # type: ignore[attr-defined]
        try:
            super().__init__(function)
        finally:
            numba.config.CACHE_DIR = theirs  # type: ignore[attr-defined]
        stamp = self._impl.locator.get_source_stamp()
        self._cache_file = _CheckedFiles(self.cache_path, self._impl.filename_base, stamp)

    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that compiling might need, which is a third of a command's start-up."""
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs a later compile, not this run
            super().save_overload(sig, data)


class _CheckedFiles(caching.IndexDataCacheFile):
    """Numba's index and data files, where a damaged one counts as absent and so is written again.

    Machine code gets a checksum, because damage to it would crash the process or change its results.
    """

    def _load_index(self) -> dict[Any, str]:
        try:
            return dict(super()._load_index())
        except Exception:  # a damaged pickle can raise anything
            return {}

    def _save_data(self, name: str, data: Any) -> None:
        pickled = self._dump(data)
        with self._open_for_write(self._data_path(name)) as file:
            file.write(_checksum(pickled) + pickled)

    def _load_data(self, name: str) -> Any:
        stored = Path(self._data_path(name)).read_bytes()
        checksum, pickled = stored[:4], stored[4:]
        return pickle.loads(pickled) if pickled and checksum == _checksum(pickled) else None


def _checksum(data: bytes) -> bytes:
    return zlib.crc32(data).to_bytes(4)
