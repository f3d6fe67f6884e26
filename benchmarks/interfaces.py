"""Every call, through each kind of input."""

import tempfile
from pathlib import Path

import numpy as np
import pandas as pd
import polars as pl

from benchmarks.harness import Section, checked, duration, timed
from benchmarks.updates import check_model
from densetide import IncrementalDBSCAN, LeaDenStream, load
from densetide.datasets import blobs, drifting_shapes
from densetide.evaluation import score_labels

FORMS = {
    "arrays": (np.asarray, np.asarray),
    "pandas": (lambda X: pd.DataFrame(X, columns=["x", "y"]), pd.Series),
    "Polars": (lambda X: pl.DataFrame(X, schema=["x", "y"]), pl.Series),
}


def exact_calls(rows: int, form: str, text: bool, path: Path) -> dict[str, float]:
    table, column = FORMS[form]
    size, X = max(rows // 1000, 1), blobs(rows, 2).X
    X, names = np.vstack([X, X[: 4 * size] + 0.01]), np.arange(rows + 4 * size)
    names = np.char.add("id-", names.astype(str)).astype(object) if text else names
    model, other, times = IncrementalDBSCAN(0.19, 10), IncrementalDBSCAN(0.19, 10), {}

    def time(name: str, call, part: slice, repeats: int = 1) -> None:
        values = table(X[part])
        ids = column(names[part].tolist() if text and form == "Polars" else names[part])
        times[name] = timed(lambda: call(values, ids), repeats)[0]

    first, *batches = (slice(0, rows), *(slice(rows + at * size, rows + (at + 1) * size) for at in range(4)))
    time("fit", lambda values, ids: model.fit(values, ids=ids), first, 2)
    time("insert 0.1%", model.update, batches[0])
    X[:size] += 0.1
    time("correct 0.1%", model.update, slice(0, size))
    time("delete 0.1%", lambda _, ids: model.update(delete=ids), slice(0, size))
    time("sync, 0.1% new", model.sync, slice(size, batches[1].stop))
    other.fit(table(X[batches[2]]), ids=names[batches[2]])
    times["merge 0.1%"] = timed(lambda: model.merge(other))[0]
    check_model(model, X[size : batches[2].stop], names[size : batches[2].stop])
    windowed = IncrementalDBSCAN(0.19, 10, window=rows).fit(table(X[first]), ids=names[first])
    time("slide a window 0.1%", windowed.update, batches[0])
    time("predict all", lambda values, _: model.predict(values), first, 2)
    time("assignments of 0.1%", lambda _, ids: model.assignments(ids), batches[0], 2)
    calls = {
        "assignments of all": model.assignments,
        "clusters_": lambda: model.clusters_,
        "save": lambda: model.save(path),
        "load": lambda: load(path),
    }
    return times | {name: timed(call, 2)[0] for name, call in calls.items()}


def stream_calls(rows: int, form: str, metric: str, path: Path) -> dict[str, float]:
    X, truth = drifting_shapes(rows)
    eps, table = {"haversine": "33km", "mahalanobis": 0.12, "cosine": 1.1e-4}.get(metric, 0.3), FORMS[form][0]
    X = np.column_stack([X - 6, np.full(rows, 20)]) if metric == "cosine" else X
    whole, last = table(X), table(X[-1000:])
    seconds, model = timed(lambda: LeaDenStream(eps, 10, 1000, metric=metric).learn(whole), 2)
    checked(score_labels(truth[-1000:], model.predict(last))["ari"] > 0.7, f"the stream, {metric}")
    calls = {
        name: lambda name=name: getattr(model, name)(last)
        for name in ("partial_fit", "predict", "score_samples")
    }
    times = {f"learn {rows:,}": seconds} | {
        f"{name} 1,000": timed(call, 9)[0] for name, call in calls.items()
    }
    return times | {"save": timed(lambda: model.save(path), 3)[0], "load": timed(lambda: load(path), 3)[0]}


def transposed(columns: dict[str, dict[str, float]]) -> list[dict]:
    return [
        {"Call": call} | {name: duration(times[call]) for name, times in columns.items()}
        for call in next(iter(columns.values()))
    ]


def run(quick: bool) -> list[Section]:
    rows = 20_000 if quick else 10**6
    cases = [
        (100, "arrays", False),
        *((rows, form, text) for text in (False, True) for form in FORMS),
        (10 * rows, "arrays", False),
    ]
    kinds = [(form, "euclidean") for form in FORMS] + [
        ("arrays", metric) for metric in ("manhattan", "chebyshev", "cosine", "haversine", "mahalanobis")
    ]
    with tempfile.TemporaryDirectory() as folder:
        path = Path(folder) / "state"
        exact_calls(50_000, "arrays", True, path)
        exact = {
            f"{count:,}, {form}{', text ids' * text}": exact_calls(count, form, text, path)
            for count, form, text in cases
        }
        stream = {f"{form}, {metric}": stream_calls(rows, form, metric, path) for form, metric in kinds}
    return [
        Section(
            "Each call of the exact engine",
            "Gaussian blobs of 2 columns. Columns give the rows in the model and the kind of input.",
            transposed(exact),
        ),
        Section(
            "Each call of the stream engine",
            "`datasets.drifting_shapes`, half-life 1,000.",
            transposed(stream),
        ),
    ]
