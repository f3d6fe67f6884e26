"""A stream engine from a command's options and its state, and the facts about one."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densetide.core.state import State
from densetide.jobs.advice import stream_advice
from densetide.jobs.sources import Source
from densetide.model.options import RowOptions, amount
from densetide.model.settings import refuse_contradictions
from densetide.runtime.threads import ALL_CORES, announce
from densetide.stream import persistence
from densetide.stream.engine import StreamEngine
from densetide.stream.settings import AUTO, Settings


@dataclass(frozen=True)
class StreamOptions:
    """None means not given."""

    eps: Any = None
    min_weight: Any = None
    half_life: Any = None
    window: Any = None
    density: str | None = None
    max_leaders: int | None = None
    valley: float | None = None
    label_all: bool | None = None


def open_engine(state: State | None, rows: RowOptions, model: StreamOptions) -> StreamEngine:
    if model.half_life is not None and model.window is not None:
        raise ValueError("give --half-life or --window, not both")
    options = vars(model) | {"metric": rows.metric, "scale": rows.scale}
    given: dict[str, Any] = {
        name: amount(value) if isinstance(value, str) else value
        for name, value in options.items()
        if value is not None
    }
    if state is None:
        if rows.time and not {"half_life", "window"} & given.keys():
            raise ValueError(
                "with --time, say how fast to forget in its units: --half-life or --window, such as 30d"
            )
        given["metric"] = rows.first_metric
        return StreamEngine(Settings(**given), ALL_CORES)
    engine = persistence.from_state(state, ALL_CORES)
    stored = engine.settings if engine.settings.window is None else replace(engine.settings, half_life=None)
    refuse_contradictions(given, vars(stored), engine.space)
    return engine


def scale_from_file(engine: StreamEngine, source: Source) -> None:
    """A file's scale comes from a first pass over it. On a pipe the engine takes it from the first rows."""
    if engine.settings.scale and engine.memory is None and source.is_file:
        announce("measuring the columns")
        blocks = (block.rows.coordinates for block in source.blocks(None))
        engine.space = engine.space.scaled_like(
            (rows[~np.isnan(rows).any(axis=1)] for rows in blocks), engine.settings.scale
        ).made_elastic()


def stream_facts(engine: StreamEngine) -> dict[str, Any]:
    memory, outcome = engine.recluster()
    in_force = dict(zip(("eps", "min_weight"), engine.parameters(), strict=True)) if engine.memory else {}
    if in_force and engine.settings.min_weight == AUTO:
        in_force["min_weight"] = float(f"{in_force['min_weight']:.4g}")
    settings = engine.settings.facts() | in_force | {"columns": engine.columns}
    return {
        "engine": "stream",
        "rows": memory.rows,
        "clusters": len(outcome.roster.ids),
        "leaders": len(outcome.minis),
        "weight": float(outcome.weights.sum()),
        "eps_chosen": engine.settings.eps == AUTO and engine.memory is not None,
        "settings": settings | ({} if engine.settings.window is None else {"half_life": None}),
        "advice": stream_advice(engine),
    }
