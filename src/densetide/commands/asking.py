"""The commands that put a question to a model, and change nothing: explain and predict."""

import os
from collections.abc import Sequence
from typing import overload

from densetide.commands.opening import Location, all_spelled, local_path, open_model, spelled, stream_in
from densetide.core.units import WHOLE
from densetide.jobs.explaining import ClusterExplanation, explain_cluster
from densetide.jobs.paths import check_paths
from densetide.jobs.predicting import Predicted, Question, predict_with_model, predict_with_stream
from densetide.model.explaining import explain_in_model
from densetide.model.explanation import RowExplanation
from densetide.model.options import RowOptions


@overload
def explain(model: Location, table: str | None = None, *, row: int | str) -> RowExplanation: ...
@overload
def explain(
    model: Location, table: str | None = None, *, cluster: int, run: int | None = None
) -> ClusterExplanation: ...
@overload
def explain(
    model: Location, table: str | None = None, *, row: int | str | None, cluster: int | None, run: int | None
) -> RowExplanation | ClusterExplanation: ...
def explain(
    model: Location,
    table: str | None = None,
    *,
    row: int | str | None = None,
    cluster: int | None = None,
    run: int | None = None,
) -> RowExplanation | ClusterExplanation:
    """Why a row is core, border or noise; or what a run did to a cluster, and which rows made it do so.

    Without ``run``, it is that of the cluster's latest event. As a string, the result is the explanation in words.
    """
    if (row is None) == (cluster is None):
        raise ValueError("give either --row ID or --cluster N")
    if row is not None and run is not None:
        raise ValueError("--run goes with --cluster; a row is explained as it stands now")
    for name, number in (("cluster", cluster), ("run", run)):
        if number is not None and not isinstance(number, WHOLE):
            raise ValueError(f"--{name} must be a whole number, not {number!r}")
    if stream_in(model, table):
        raise ValueError(
            f"{os.fspath(model)} holds a stream, which keeps no rows, so there are none to explain. "
            "densetide predict gives a row's cluster and score"
        )
    with open_model(model, table) as opened:
        if cluster is None:
            return explain_in_model(opened, row)
        return explain_cluster(opened, int(cluster), None if run is None else int(run))


def predict(
    model: Location,
    inputs: Location | Sequence[Location],
    table: str | None = None,
    *,
    labels: Location | None = None,
    id: str | None = None,
    columns: str | Sequence[str] | None = None,
    lat: str | None = None,
    lon: str | None = None,
    encoding: str | None = None,
    decimal: str | None = None,
    dates: str | None = None,
    delimiter: str | None = None,
    sheet: str | None = None,
    format: str | None = None,
) -> Predicted:
    """The cluster that each row of some files falls in, or -1 for noise; from a stream, its score too.

    The result has them as the Arrow table ``labels``, which is also written if ``labels`` names a file.
    """
    options = RowOptions.among(locals())
    paths = all_spelled(inputs)
    if not paths:
        raise ValueError("give at least one input file")
    question = Question(paths, options, spelled(labels))
    check_paths(local_path(model, table), paths, [question.labels], None)
    if stream := stream_in(model, table):
        return predict_with_stream(stream.engine, stream.reading, question)
    with open_model(model, table) as opened:
        return predict_with_model(opened, question)
