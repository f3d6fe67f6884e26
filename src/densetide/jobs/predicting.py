"""Label the rows of some files with a model's clusters. The model learns nothing from them."""

from collections.abc import Callable, Sequence
from dataclasses import dataclass, field, replace

import numpy as np
import pyarrow as pa

from densetide.core.ids import read_ids
from densetide.core.results import Result
from densetide.core.table import to_arrow_array
from densetide.dbscan.clustering import NOISE
from densetide.exact.neighbours import NearestCores, nearest_cores_in
from densetide.io import Rows, read_rows, write_table
from densetide.io.reader import read_rows_with_optional_id
from densetide.io.rows import join_rows
from densetide.model.model import Model
from densetide.model.options import RowOptions
from densetide.model.pieces import engines_of
from densetide.model.requests import is_blank, naming_lines
from densetide.model.settings import Reading
from densetide.runtime.threads import ALL_CORES, announce
from densetide.stream.engine import StreamEngine

#: From complete rows and the names of their columns, to the output's columns: ``cluster``, and any others.
Labeller = Callable[[np.ndarray, list[str]], dict[str, np.ndarray]]


@dataclass(frozen=True, eq=False)
class Predicted(Result):
    rows: int  # that were read
    noise: int
    unclustered: int  # with an empty coordinate
    outputs: list[str]
    labels: pa.Table = field(repr=False)  # ``id, cluster`` and, from a stream, ``score``

    def __post_init__(self) -> None:
        super().__post_init__()
        del self["labels"]  # a table is no part of a summary


@dataclass(frozen=True)
class Question:
    inputs: Sequence[str]
    options: RowOptions
    labels: str | None


def predict_with_model(model: Model, question: Question) -> Predicted:
    def label(coordinates: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        settings.clustering.space.check(coordinates, names)
        if model.table.is_whole:
            return {"cluster": next(engines_of(model)).predict(coordinates)}
        return {"cluster": _predict_in_pieces(model, coordinates)}

    settings = model.settings
    return _predict(question, settings.reading, settings.clustering.space.metric, settings.columns, label)


def predict_with_stream(engine: StreamEngine, reading: Reading, question: Question) -> Predicted:
    def label(coordinates: np.ndarray, names: list[str]) -> dict[str, np.ndarray]:
        engine.threads, engine.columns = ALL_CORES, names
        return dict(zip(("cluster", "score"), engine.score(coordinates), strict=True))

    return _predict(question, reading, engine.settings.metric, engine.columns, label)


def _predict_in_pieces(model: Model, coordinates: np.ndarray) -> np.ndarray:
    settings = model.settings.clustering
    points = settings.space.project(coordinates, ALL_CORES)
    best = NearestCores.none(points)
    for engine in engines_of(model):
        with engine.reading() as store:
            found = nearest_cores_in(store, points, settings.ball)
        best.take_from(found, found.beat(best))
    return best.labels


def _predict(
    question: Question, stored: Reading, metric: str, columns: list[str] | None, label: Labeller
) -> Predicted:
    announce("reading")
    reading = Reading(dialect=stored.dialect).reconcile(question.options, metric, columns)
    assert reading.layout
    rows = _read(question.inputs, reading, stored.layout.id if stored.layout else None)
    is_complete = ~is_blank(rows.coordinates)
    complete = rows if is_complete.all() else rows.take(is_complete)
    announce("labelling")
    with naming_lines(complete):
        answers = label(complete.coordinates, list(reading.layout.columns))
    ids = read_ids(np.arange(len(rows)) if rows.ids is None else rows.ids).to_arrow()
    filled = [_with_gaps(values, is_complete) for values in answers.values()]
    table = pa.Table.from_arrays([ids, *filled], ["id", *answers])
    outputs = [question.labels] if question.labels else []
    for path in outputs:
        write_table(table, path)
    noise = int(np.count_nonzero(answers["cluster"] == NOISE))
    return Predicted(len(rows), noise, len(rows) - len(complete), outputs, table)


def _read(inputs: Sequence[str], reading: Reading, usual_id: str | None) -> Rows:
    """Of the model's columns only the coordinates are needed. An id column is needed if --id names it."""
    layout, dialect = reading.layout, reading.dialect
    assert layout
    if layout.id or not usual_id:
        return read_rows(inputs, layout, dialect)
    parts = [read_rows_with_optional_id(path, replace(layout, id=usual_id), dialect) for path in inputs]
    examples = {part.ids is not None: path for path, part in zip(inputs, parts, strict=True) if len(part)}
    if len(examples) > 1:
        raise ValueError(
            f"{examples[True]} has the id column {usual_id!r}, but {examples[False]} has not; predict each alone"
        )
    return join_rows(parts)


def _with_gaps(values: np.ndarray, is_complete: np.ndarray) -> pa.Array:
    """The values of the complete rows, with an empty cell for each of the others."""
    filled = np.zeros(len(is_complete), np.float64 if values.dtype.kind == "f" else np.int64)
    filled[is_complete] = values
    array, valid = to_arrow_array(filled), to_arrow_array(is_complete)
    return pa.Array.from_buffers(array.type, len(array), [valid.buffers()[1], array.buffers()[1]])
