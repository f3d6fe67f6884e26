"""The one place where Numba is configured.

Kernels never allocate: Python owns every array. That lets us turn off Numba's reference counting,
which otherwise costs an atomic operation for each array that a hot loop touches.
"""

import hashlib
import logging
import os
from collections.abc import Callable
from contextlib import suppress
from functools import cache, wraps
from pathlib import Path
from typing import Any, TypeVar, cast

import numba
from numba.core import caching, event
from numba.extending import intrinsic
from platformdirs import user_cache_path

Function = TypeVar("Function", bound=Callable[..., Any])

_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_CHECK_TYPES = bool(os.environ.get("DENSETIDE_CHECK_TYPES"))  # the tests set it
_KERNEL_PACKAGES = ("runtime", "index", "core", "dbscan", "tuning", "exact", "stream")


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = numba.njit(nogil=True, **_OPTIONS)(function)
    if folder := _cache_folder():
        theirs, numba.config.CACHE_DIR = numba.config.CACHE_DIR, folder  # type: ignore[attr-defined]
        try:
            compiled._cache = _Cache(function)
        finally:
            numba.config.CACHE_DIR = theirs  # type: ignore[attr-defined]
    return cast(Function, compiled)


def inner_kernel(function: Function) -> Function:
    """A kernel whose arguments are all of the engine's own making, so that their types never vary.

    Numba would work out the type of each array on each call, which is half the cost of a one-row batch.
    """
    compiled: Any = kernel(function)
    entry = None

    @wraps(function)
    def call(*arguments: Any) -> Any:
        nonlocal entry
        if entry is None or _CHECK_TYPES:
            result = compiled(*arguments)
            (only,) = compiled.overloads.values()  # fails if the types did vary
            entry = only.entry_point
            return result
        return entry(*arguments)

    call.overloads = compiled.overloads  # type: ignore[attr-defined]
    return cast(Function, call)


def helper(function: Function) -> Function:
    """Compile a function that only kernels call, and inline it into them."""
    compiled = numba.njit(forceinline=True, **_HELPER_OPTIONS)(function)
    specialise = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: specialise(tuple(map(_widen, kinds)), named)
    return cast(Function, compiled)


def primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation by the LLVM code that it emits. Its first parameter is Numba's, not the caller's."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(function))


def _widen(kind: Any) -> Any:
    """Numba would compile a helper again for each constant and each integer width that it is given."""
    return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)


@cache
def _cache_folder() -> str | None:
    """Name the cache after all kernel sources: Numba misses edits to a helper in another file."""
    package = Path(__file__).parents[1]
    digest = hashlib.sha256(os.environ.get("NUMBA_BOUNDSCHECK", "").encode())
    for name in _KERNEL_PACKAGES:
        for source in sorted((package / name).glob("*.py")):
            if b"runtime.jit" in (text := source.read_bytes()) or name == "runtime":
                digest.update(text)
    folder = Path(os.environ.get("NUMBA_CACHE_DIR") or user_cache_path("densetide")) / digest.hexdigest()[:16]
    with suppress(OSError):
        folder.mkdir(mode=0o700, parents=True, exist_ok=True)
    return str(folder) if os.access(folder, os.W_OK) else None


class _Cache(caching.FunctionCache):
    def load_overload(self, sig: Any, target_context: Any) -> Any:
        """Numba would first import all that compiling might need, which is a third of a command's start-up."""
        return self._load_overload(sig, target_context)

    def save_overload(self, sig: Any, data: Any) -> None:
        with suppress(OSError):  # a full disk costs a later compile, not this run
            super().save_overload(sig, data)


class _CompileNotice(event.Listener):
    """Explain the pause the first time that one of our kernels is not in the cache."""

    said = False

    def on_start(self, event: event.Event) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith("densetide."):
            self.said = True
            again = "once" if _cache_folder() else "on each run, as no cache folder is writable"
            logging.getLogger("densetide").warning("densetide is compiling for this machine (%s) ...", again)

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
