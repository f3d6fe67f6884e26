"""What every benchmark shares: timing, the public data, and sections of the benchmarks page."""

import gc
import multiprocessing
import os
import re
import resource
from collections.abc import Callable
from dataclasses import dataclass
from pathlib import Path
from time import perf_counter
from typing import Any

ROOT = Path(__file__).parents[1]
DATA = Path(os.environ.get("DENSETIDE_DATA", ROOT.parent / "shared" / "data"))


@dataclass
class Section:
    """One table of the page. ``rows`` map column titles to cells; ``figure`` is a Matplotlib figure."""

    title: str
    method: str
    rows: list[dict[str, Any]]
    figure: Any = None


def timed(call: Callable[[], Any], repeats: int = 1) -> tuple[float, Any]:
    """The best of some runs, in seconds, and the last result."""
    best, result = float("inf"), None
    for _ in range(repeats):
        result = None
        gc.collect()
        began = perf_counter()
        result = call()
        best = min(best, perf_counter() - began)
    return best, result


def duration(seconds: float) -> str:
    for limit, scale, unit in ((1e-3, 1e6, "µs"), (1, 1e3, "ms")):
        if seconds < limit * 0.9995:
            return f"{seconds * scale:.3g} {unit}"
    return f"{seconds:.3g} s"


def ratio(value: float, target: float | None = None, at_most: bool = False) -> str:
    """A ratio, marked if it misses its target."""
    missed = target is not None and (value > target if at_most else value < target)
    return (
        f"{value:,.0f}x" if value >= 20 else f"{value:.2g}x" if value < 1 else f"{value:.1f}x"
    ) + " (missed)" * missed


def isolated(
    function: Callable[..., Any], *arguments: Any, seconds: float = 600, gigabytes: float = 0
) -> Any:
    """Call a function in a process of its own. If that fails, the result is a few words that say how."""
    context = multiprocessing.get_context("spawn")
    ours, theirs = context.Pipe()
    child = context.Process(target=_answer, args=(theirs, gigabytes, function, arguments))
    child.start()
    theirs.close()
    try:
        return ours.recv() if ours.poll(seconds) else f"over {seconds:g} s"
    except EOFError:
        return f"crashed under a cap of {gigabytes:g} GB" if gigabytes else "crashed"
    finally:
        child.kill()
        child.join()


def _answer(pipe: Any, gigabytes: float, function: Callable[..., Any], arguments: tuple[Any, ...]) -> None:
    if gigabytes:
        resource.setrlimit(resource.RLIMIT_DATA, (int(gigabytes * 1e9),) * 2)
    try:
        pipe.send(function(*arguments))
    except MemoryError:
        pipe.send(f"over {gigabytes:g} GB")


def peak_gigabytes() -> float:
    """This process's largest resident size. Unlike ``ru_maxrss``, it does not inherit its parent's."""
    return int(re.findall(r"VmHWM:\s*(\d+)", Path("/proc/self/status").read_text())[0]) * 1024 / 1e9


def checked(right: bool, what: str) -> None:
    if not right:
        raise AssertionError(f"wrong answer: {what}")
