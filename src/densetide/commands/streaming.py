"""The commands that follow a stream, and that suggest settings."""

import os
import warnings
from collections.abc import Callable, Sequence

from densetide.commands.opening import Location, all_spelled, spelled
from densetide.jobs.stream import Stream, follow
from densetide.jobs.stream_setup import StreamOptions
from densetide.jobs.stream_summary import StreamSummary
from densetide.jobs.suggest import Suggested, suggest_for_files
from densetide.model.options import RowOptions


def stream(
    input: Location = "-",
    state: Location | None = None,
    *,
    id: str | None = None,
    columns: str | Sequence[str] | None = None,
    lat: str | None = None,
    lon: str | None = None,
    metric: str | None = None,
    scale: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    eps: float | str | None = None,
    min_weight: float | str | None = None,
    half_life: float | str | None = None,
    window: float | str | None = None,
    density: str | None = None,
    valley: float | None = None,
    label_all: bool = False,
    max_leaders: int | None = None,
    labels: Location | None = None,
    events: Location | None = None,
    report: Location | None = None,
    checkpoint: float = 30.0,
    idle_exit: float | None = None,
    resume_after: int | None = None,
    max_bad_rows: int | None = None,
    kafka_config: Location | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
    on_bad_row: Callable[[str], None] | None = None,
) -> StreamSummary:
    """Learn and label the rows of a file, of standard input (``"-"``) or of ``kafka://HOST/TOPIC``.

    With ``state``, it goes on where the last run stopped. It returns when the input ends or, in the main thread,
    on SIGINT or SIGTERM: the state is then saved, and ``stopped_by`` names the signal. The first rows that are
    left out are named in warnings, or to ``on_bad_row``.
    """
    job = Stream(
        os.fspath(input),
        RowOptions.among(locals()),
        StreamOptions(eps, min_weight, half_life, window, density, max_leaders, valley, label_all or None),
        state=spelled(state),
        labels=spelled(labels),
        events=spelled(events),
        report=spelled(report),
        checkpoint=checkpoint,
        kafka_config=spelled(kafka_config),
        idle_exit=idle_exit,
        resume_after=resume_after,
        max_bad_rows=max_bad_rows,
    )
    return follow(job, on_bad_row or _warn_of_bad_row)


def _warn_of_bad_row(problem: str) -> None:
    warnings.warn(f"left out: {problem}", stacklevel=2)


def suggest(
    inputs: Location | Sequence[Location],
    *,
    id: str | None = None,
    columns: str | Sequence[str] | None = None,
    lat: str | None = None,
    lon: str | None = None,
    metric: str | None = None,
    scale: str | None = None,
    weight: str | None = None,
    time: str | None = None,
    min_samples: int | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
) -> Suggested:
    """The ``eps`` and ``min_samples`` that a first ``refresh`` of these files would choose, and the alternatives."""
    rows = RowOptions.among(locals())
    paths = all_spelled(inputs)
    if not paths:
        raise ValueError("give at least one file to suggest settings for")
    return suggest_for_files(paths, rows, min_samples)
