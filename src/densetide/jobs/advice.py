"""What to try, when a result looks like a poor choice of settings."""

import numpy as np

from densetide.core.metrics import Space
from densetide.exact.engine import ExactEngine
from densetide.exact.ledger import GONE
from densetide.stream.alerts import outgrown
from densetide.stream.engine import StreamEngine

_NEARLY_ALL = 0.9
_ENOUGH_ROWS = 20  # fewer have no shape to speak of
_GLANCE = 2000  # rows that are looked at, however many there are
_SWAMPING = 10  # times the spread of all other columns together


def table_advice(engine: ExactEngine) -> list[str]:
    with engine.reading() as store:
        if store.living < _ENOUGH_ROWS:
            return []
        sizes, rows = engine.cluster_sizes()[1] / store.living, _glance(store.count)
        coordinates = store.coordinates[rows[store.ledger.part_of[rows] != GONE]]
    shape = shape_advice(1 - float(sizes.sum()), float(np.max(sizes, initial=0)), "--min-samples")
    return [f"{line}; densetide suggest lists settings for a new state" for line in shape] + scale_advice(
        engine.settings.space, coordinates, engine.columns
    )


def stream_advice(engine: StreamEngine) -> list[str]:
    memory, outcome = engine.recluster()
    held, sizes, space = float(outcome.weights.sum()), outcome.roster.weights, memory.choice.space
    if memory.rows < _ENOUGH_ROWS or not held:
        return []
    shape = shape_advice(
        1 - float(sizes.sum()) / held, float(np.max(sizes, initial=0)) / held, "--min-weight"
    )
    centres = memory.leaders.means[outcome.minis[_glance(len(outcome.minis))], 0]
    stale = outgrown(memory, engine.settings)
    return ([stale] if stale else shape) + scale_advice(space, centres, engine.columns)


def shape_advice(noise: float, largest: float, threshold: str) -> list[str]:
    """From the shares of the noise and of the largest cluster. ``threshold`` names the density option."""
    if noise >= _NEARLY_ALL:
        return [f"nearly all is noise ({noise:.0%}): try a larger --eps or a smaller {threshold}"]
    if largest >= _NEARLY_ALL:
        return [
            f"nearly all is one cluster ({largest:.0%}): "
            f"if you expect several, try a smaller --eps or a larger {threshold}"
        ]
    return []


def scale_advice(space: Space, coordinates: np.ndarray, columns: list[str] | None) -> list[str]:
    """Spreads leave out the extremes, so that one stray value is not taken for a column's scale."""
    as_given = space.shift is None and space.metric in ("euclidean", "manhattan", "chebyshev")
    if not as_given or len(coordinates) < 3:
        return []
    low, high = np.quantile(coordinates[_glance(len(coordinates))], [0.05, 0.95], axis=0)
    widest = int(np.argmax(spreads := high - low))
    others = float(np.linalg.norm(np.delete(spreads, widest)))
    if not 0 < _SWAMPING * others < spreads[widest]:
        return []
    return [
        f"column {repr(columns[widest]) if columns else widest} spreads {spreads[widest] / others:,.0f} "
        "times as far as the rest, so it alone decides the distances: if units differ, try --scale standard"
    ]


def _glance(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _GLANCE)).astype(np.int64)
