"""What ``info`` and a run of a stream report."""

from dataclasses import dataclass
from typing import Any

from densetide.core.results import Result
from densetide.jobs.stream_advice import stream_advice
from densetide.model.stream import StoredStream
from densetide.stream.settings import AUTO


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamStanding(Result):
    """A stream's model as it is now."""

    engine: str = "stream"
    rows: int  # learned, in all runs
    clusters: int
    leaders: int
    weight: float  # that the leaders hold, after fading
    eps_chosen: bool
    settings: dict[str, Any]
    advice: list[str]


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamInfo(StreamStanding):
    format: int
    bytes: int


@dataclass(frozen=True, eq=False, kw_only=True)
class StreamSummary(StreamStanding):
    """What a run of a stream did, and the model afterwards."""

    learned: int
    unclustered: int  # rows with an empty coordinate
    noise: int
    born: int
    died: int
    merged: int
    split: int
    bad: int  # rows that were left out
    stopped_by: str | None  # the name of a signal
    new_model: bool


def standing_of(stream: StoredStream) -> dict[str, Any]:
    """The fields of ``StreamStanding``."""
    engine = stream.engine
    memory, outcome = engine.recluster()
    in_force = dict(zip(("eps", "min_weight"), engine.parameters(), strict=True)) if engine.memory else {}
    if in_force and engine.settings.min_weight == AUTO:
        in_force["min_weight"] = float(f"{in_force['min_weight']:.4g}")
    settings = engine.settings.facts() | in_force | {"columns": engine.columns}
    return {
        "rows": memory.rows,
        "clusters": len(outcome.roster.ids),
        "leaders": len(outcome.minis),
        "weight": float(outcome.weights.sum()),
        "eps_chosen": engine.settings.eps == AUTO and engine.memory is not None,
        "settings": settings | ({} if engine.settings.window is None else {"half_life": None}),
        "advice": stream_advice(engine, stream.reading.latitude_given),
    }
