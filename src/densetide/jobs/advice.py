"""What to try, when a result looks like a poor choice of settings."""

import numpy as np

from densetide.core.metrics import Space
from densetide.core.places import swapped_places
from densetide.model.model import Model
from densetide.model.settings import Settings

IDLE_TIME = "--time limits nothing here: rows expire only in a model that has a --window"

_NEARLY_ALL = 0.9
ENOUGH_ROWS = 20  # fewer have no shape to speak of
_GLANCE = 2000  # rows that are looked at, however many there are
_SWAMPING = 10  # times the spread of all other columns together


def settings_advice(settings: Settings) -> list[str]:
    """Settings that cannot be what was meant."""
    reading, clustering = settings.reading, settings.clustering
    swapped = swapped_places(clustering.space.metric, settings.columns, reading.latitude_given)
    is_idle = bool(reading.layout and reading.layout.time) and clustering.window is None
    return ([swapped] if swapped else []) + [IDLE_TIME] * is_idle


def table_advice(model: Model) -> list[str]:
    """From the census, and a glance at the first rows at hand."""
    census, space = model.head.census, model.settings.clustering.space
    glances = (rows.take(glance(len(rows))).clustered() for rows in model.table.parts())
    if not census.rows or (rows := next(filter(len, glances), None)) is None:
        return []
    if (causes := place_advice(space, rows.values.coordinates)) or census.rows < ENOUGH_ROWS:
        return causes
    shape = shape_advice(
        census.noise / census.rows, int(census.sizes.max(initial=0)) / census.rows, "--min-samples"
    )
    ways = [f"{line}; densetide suggest lists settings, and densetide retune applies them" for line in shape]
    return ways + scale_advice(space, rows.values.coordinates, model.settings.columns)


def place_advice(space: Space, places: np.ndarray, weights: np.ndarray | None = None) -> list[str]:
    """Latitudes and longitudes that lie in the open sea off Africa, where no one means them to."""
    if space.metric != "haversine" or not len(places):
        return []
    at_zero = np.abs(places).max(axis=1) < 1e-9
    if (at_zero.sum() if weights is None else weights[at_zero].sum()) > 1.5:
        return [
            "several rows lie at exactly 0, 0, which is a common placeholder for no position: "
            "leave such cells empty, and they are not clustered"
        ]
    if (np.abs(places) <= [np.pi / 2, 2 * np.pi]).all() and not at_zero.all():
        return [
            "every position lies close to 0, 0, in the Gulf of Guinea: if these are radians, give degrees"
        ]
    return []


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
    low, high = np.quantile(coordinates[glance(len(coordinates))], [0.05, 0.95], axis=0)
    widest = int(np.argmax(spreads := high - low))
    others = float(np.linalg.norm(np.delete(spreads, widest)))
    if not 0 < _SWAMPING * others < spreads[widest]:
        return []
    return [
        f"column {repr(columns[widest]) if columns else widest} spreads {spreads[widest] / others:,.0f} "
        "times as far as the rest, so it alone decides the distances: if units differ, try --scale standard"
    ]


def glance(count: int) -> np.ndarray:
    return np.linspace(0, count - 1, min(count, _GLANCE)).astype(np.int64)
