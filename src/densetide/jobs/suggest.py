"""Suggest parameters for the rows of some files."""

from dataclasses import dataclass
from typing import NamedTuple

import numpy as np

from densetide.core.errors import RowError
from densetide.core.metrics import Space, check_metric
from densetide.core.results import Result
from densetide.core.weights import read_weights
from densetide.io import read_rows
from densetide.jobs.advice import IDLE_TIME, place_advice, scale_advice, shape_advice
from densetide.model.options import RowOptions
from densetide.runtime.threads import ALL_CORES
from densetide.tuning import suggest


class Tried(NamedTuple):
    """A setting, and the clusters that it gives. ``noise`` and ``largest`` are shares of the weight."""

    eps: float | str
    min_samples: int
    clusters: int
    noise: float
    largest: float
    stability: float


@dataclass(frozen=True, eq=False)
class Suggested(Result):
    eps: float | str
    min_samples: int
    rows: int
    sampled: int  # the rows that the settings were tried on
    unclustered: int  # rows with an empty coordinate
    alternatives: list[Tried]  # the suggestion, and then the best clusterings that differ
    evidence: list[Tried]  # every trial
    advice: list[str]


def suggest_for_files(inputs: list[str], options: RowOptions, min_samples: int | None) -> Suggested:
    """What a first ``refresh`` of these files would choose, and why."""
    space, layout = Space(check_metric(options.first_metric)), options.layout()
    space.check_scale(options.scale)
    read, columns = read_rows(inputs, layout, options.dialect()), list(layout.columns)
    empty = np.isnan(read.coordinates).any(axis=1)
    rows = read.take(np.flatnonzero(~empty)) if empty.any() else read
    try:
        space.check(rows.coordinates, columns)
        weights = read_weights(rows.weights, len(rows))
    except RowError as error:
        raise ValueError(f"{rows.where(error.row)}: {error.problem}") from None
    if options.scale:
        space = space.scaled_like([rows.coordinates], options.scale)
    found = suggest(space, rows.coordinates, weights, min_samples, ALL_CORES)
    best = next(iter(found.alternatives))
    causes = place_advice(space, rows.coordinates) or shape_advice(best.noise, best.largest, "--min-samples")
    return Suggested(
        found.eps,
        found.min_samples,
        found.rows,
        found.sampled,
        unclustered=int(empty.sum()),
        alternatives=[Tried(**row._asdict()) for row in found.alternatives],
        evidence=[Tried(**row._asdict()) for row in found.evidence],
        advice=[IDLE_TIME] * bool(options.time) + causes + scale_advice(space, rows.coordinates, columns),
    )
