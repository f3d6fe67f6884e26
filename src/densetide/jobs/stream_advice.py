"""What to try, when a stream's result looks like a poor choice of settings."""

import numpy as np

from densetide.core.metrics import Space
from densetide.core.places import swapped_places
from densetide.jobs.advice import ENOUGH_ROWS, glance, place_advice, scale_advice, shape_advice
from densetide.stream.alerts import outgrown
from densetide.stream.engine import StreamEngine


def stream_advice(engine: StreamEngine, latitude_given: bool) -> list[str]:
    memory, outcome = engine.recluster()
    held, sizes, space = float(outcome.weights.sum()), outcome.roster.weights, memory.choice.space
    swapped = swapped_places(space.metric, engine.columns, latitude_given)
    causes = [swapped] if swapped else []
    centres = memory.leaders.means[outcome.minis[glance(len(outcome.minis))], 0]
    if space.metric == "haversine" and len(centres):
        causes += place_advice(space, space.unproject(centres), outcome.weights[glance(len(outcome.minis))])
    causes += _stretch_advice(space, engine.columns)
    if causes or memory.rows < ENOUGH_ROWS or not held:
        return causes
    shape = shape_advice(
        1 - float(sizes.sum()) / held, float(np.max(sizes, initial=0)) / held, "--min-weight"
    )
    stale = outgrown(memory, engine.settings)
    return ([stale] if stale else shape) + scale_advice(space, centres, engine.columns)


def _stretch_advice(space: Space, columns: list[str] | None) -> list[str]:
    if space.elastic is None or space.shift is None or space.spread is None:
        return []
    stretched = np.flatnonzero(
        space.elastic & (space.spread > 1e-8 * np.maximum(np.abs(space.shift), 1e-100))
    )
    names = ", ".join(repr(columns[axis]) if columns else str(axis) for axis in stretched)
    return [f"constant in the first rows, and so scaled by the range seen since: {names}"] * bool(names)
