"""A stream engine from a command's options and its state."""

from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densetide.jobs.sources import Source
from densetide.model.options import RowOptions, amount
from densetide.model.settings import refuse_contradictions
from densetide.model.stream import StoredStream
from densetide.runtime.threads import ALL_CORES, announce
from densetide.stream.engine import StreamEngine
from densetide.stream.settings import Settings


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


def open_stream(stream: StoredStream | None, rows: RowOptions, model: StreamOptions) -> StoredStream:
    """A new stream, or the stored one if the options do not contradict it."""
    if model.half_life is not None and model.window is not None:
        raise ValueError("give --half-life or --window, not both")
    options = vars(model) | {"metric": rows.metric, "scale": rows.scale}
    given: dict[str, Any] = {
        name: amount(value) if isinstance(value, str) else value
        for name, value in options.items()
        if value is not None
    }
    if stream is None:
        if rows.time and not {"half_life", "window"} & given.keys():
            raise ValueError(
                "with --time, say how fast to forget in its units: --half-life or --window, such as 30d"
            )
        given["metric"] = rows.first_metric
        return StoredStream(StreamEngine(Settings(**given), ALL_CORES))
    engine = stream.engine
    stored = engine.settings if engine.settings.window is None else replace(engine.settings, half_life=None)
    refuse_contradictions(given, stored.facts(), engine.space)
    return stream


def scale_from_file(engine: StreamEngine, source: Source) -> None:
    """A file's scale comes from a first pass over it. On a pipe the engine takes it from the first rows."""
    if engine.settings.scale and engine.memory is None and source.is_file:
        announce("measuring the columns")
        blocks = (block.rows.coordinates for block in source.blocks(None))
        engine.space = engine.space.scaled_like(
            (rows[~np.isnan(rows).any(axis=1)] for rows in blocks), engine.settings.scale
        ).made_elastic()
