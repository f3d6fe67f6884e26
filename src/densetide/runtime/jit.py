"""The one place where Numba is configured.

Kernels never allocate: Python owns every array. That lets us turn off Numba's reference counting,
which otherwise costs an atomic operation for each array that a hot loop touches.
"""

import logging
import os
from collections.abc import Callable, Iterator
from contextlib import contextmanager
from functools import wraps
from typing import Any, TypeVar, cast

import numba
from numba.core import event
from numba.core.compiler_lock import global_compiler_lock
from numba.extending import intrinsic

from densetide.runtime.cache import KernelCache, cache_folder

Function = TypeVar("Function", bound=Callable[..., Any])

_CONFIG: Any = numba.config
_OPTIONS: dict[str, Any] = {"_nrt": False, "error_model": "numpy", "no_cfunc_wrapper": True}
_HELPER_OPTIONS: dict[str, Any] = _OPTIONS | {"no_cpython_wrapper": True}
_CHECK_TYPES = bool(os.environ.get("DENSETIDE_CHECK_TYPES"))  # the tests set it


def kernel(function: Function) -> Function:
    """Compile, on first use, a function that Python calls. It releases the GIL and is cached on disk."""
    compiled = _declare(function, nogil=True, **_OPTIONS)
    if folder := cache_folder():
        compiled._cache = KernelCache(function, folder)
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
    compiled = _declare(function, forceinline=True, **_HELPER_OPTIONS)
    specialise = compiled.get_call_template
    compiled.get_call_template = lambda kinds, named: specialise(tuple(map(_widen, kinds)), named)
    return cast(Function, compiled)


def primitive(function: Callable[..., Any]) -> Callable[..., Any]:
    """Declare an operation by the LLVM code that it emits. Its first parameter is Numba's, not the caller's."""
    return cast(Callable[..., Any], intrinsic(prefer_literal=True)(function))


def _widen(kind: Any) -> Any:
    """Numba would compile a helper again for each constant and each integer width that it is given."""
    return numba.int64 if isinstance(kind, numba.types.Integer) else numba.types.unliteral(kind)


def _declare(function: Callable[..., Any], **options: Any) -> Any:
    with _jit_enabled():
        compiled = numba.njit(**options)(function)
    compile_for = compiled.compile

    def compile_enabled(signature: Any) -> Any:
        _CONFIG.reload_config()  # now, or compiling would do it and bring the setting back
        with _jit_enabled():
            return compile_for(signature)

    compiled.compile = compile_enabled
    return compiled


@contextmanager
def _jit_enabled() -> Iterator[None]:
    """Set NUMBA_DISABLE_JIT aside: it is meant for the user's functions, and our primitives have no Python form."""
    with global_compiler_lock:
        theirs, _CONFIG.DISABLE_JIT = _CONFIG.DISABLE_JIT, 0
        try:
            yield
        finally:
            _CONFIG.DISABLE_JIT = theirs


class _CompileNotice(event.Listener):
    """Explain the pause the first time that one of our kernels is not in the cache."""

    said = False

    def on_start(self, event: event.Event) -> None:
        if not self.said and event.data["dispatcher"].py_func.__module__.startswith("densetide."):
            self.said = True
            again = "once" if cache_folder() else "on each run, as no cache folder is writable"
            logging.getLogger("densetide").warning("densetide is compiling for this machine (%s) ...", again)

    def on_end(self, event: event.Event) -> None:
        pass


event.register("numba:compile", _CompileNotice())
