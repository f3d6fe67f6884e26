"""What every benchmark shares: timing, the public data, and sections of the benchmarks page."""

import gc
import os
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
