"""Suggest parameters for the rows of some files."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from densetide.core.errors import RowError
from densetide.core.metrics import Space, check_metric
from densetide.core.weights import read_weights
from densetide.io import read_rows
from densetide.jobs.advice import IDLE_TIME, place_advice, scale_advice, shape_advice
from densetide.model.options import RowOptions
from densetide.report.words import counted
from densetide.runtime.threads import ALL_CORES
from densetide.tuning import suggest


def suggest_for_files(inputs: list[str], options: RowOptions, min_samples: int | None) -> dict[str, Any]:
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
    return {
        "eps": found.eps,
        "min_samples": found.min_samples,
        "rows": found.rows,
        "sampled": found.sampled,
        "unclustered": int(empty.sum()),
        "alternatives": [row._asdict() for row in found.alternatives],
        "evidence": [row._asdict() for row in found.evidence],
        "advice": [IDLE_TIME] * bool(options.time)
        + (place_advice(space, rows.coordinates) or shape_advice(best.noise, best.largest, "--min-samples"))
        + scale_advice(space, rows.coordinates, columns),
    }


def describe_suggestion(facts: dict[str, Any]) -> Iterator[str]:
    sampled = f"a sample of {facts['sampled']:,} of " * (facts["sampled"] < facts["rows"])
    yield f"Tried {counted(len(facts['evidence']), 'setting')} on {sampled}{counted(facts['rows'], 'row')}"
    if facts["unclustered"]:
        yield f"Left out {counted(facts['unclustered'], 'row')} with an empty coordinate"
    yield f"{'eps':>10}  min-samples  clusters  noise  largest  stability"
    for place, row in enumerate(facts["alternatives"]):
        yield (
            f"{row['eps']:>10}  {row['min_samples']:>11}  {row['clusters']:>8,}  {row['noise']:>5.0%}"
            f"  {row['largest']:>7.0%}  {row['stability']:>9.3f}{'' if place else '  suggested'}"
        )
    yield from (f"Note: {line}" for line in facts["advice"])
