"""Stream clusterers behind one interface: learn a stream, and label the latest rows at each checkpoint."""

import atexit
import importlib.util
import json
import math
import os
import shutil
import subprocess
import tempfile
from collections.abc import Callable
from functools import cache
from pathlib import Path
from time import perf_counter
from typing import Any

import numpy as np
from sklearn.cluster import KMeans
from sklearn.metrics import pairwise_distances_argmin

from benchmarks.stream_data import RECENT, Setting, Stream
from densetide import LeaDenStream
from densetide.evaluation import score_labels

MIN_WEIGHTS = (2, 4, 12, 30)
VALLEY = 0.2  # where its tuning starts
STEPS = 10  # settings tried after the grid
RIVER = ("river DenStream", "river DBSTREAM")
OTHERS = (
    "MOA DenStream",
    "MOA CluStream",
    "MOA D-Stream",
    "MOA ClusTree",
    "faisst-denstream",
)


def river_model(name: str, radius: float, strict: int) -> Any:
    from river import cluster

    if name == "river DBSTREAM":
        return cluster.DBSTREAM(
            radius, 1 / RECENT, 100, (0.02, 0.05, 0.3, 0.5)[strict], (0.5, 1, 4, 10)[strict]
        )
    return cluster.DenStream(
        100 / RECENT, 0.6, (1.7, 2, 6, 15)[strict], radius / 2, n_samples_init=200, stream_speed=100
    )


def our_options(setting: Setting, **options: Any) -> dict[str, Any]:
    weights = (1.2, 2, 4, 10) if options.get("density") == "leader" else MIN_WEIGHTS
    chosen = {"eps": setting.radius, "min_weight": weights[setting.strict], "half_life": RECENT}
    return chosen | ({"valley": setting.valley, "label_all": True} if setting.valley else {}) | options


def _python_model(
    name: str, stream: Stream, setting: Setting, options: dict
) -> tuple[Any, Callable, Callable]:
    """The rows in the form that a clusterer takes, how it learns some, and how it labels some."""
    radius, strict, _ = setting
    if name in RIVER:
        model, rows = river_model(name, radius, strict), [dict(enumerate(row)) for row in stream.X.tolist()]

        def label(rows: list[dict]) -> np.ndarray:
            """As ``predict_one`` would, without reclustering for each row."""
            model.predict_one(rows[0])
            found = model.centers.values() if getattr(model, "initialized", True) else ()
            centres = [[centre[key] for key in rows[0]] for centre in found]
            return (
                pairwise_distances_argmin([list(row.values()) for row in rows], centres)
                if centres
                else np.full(len(rows), -1)
            )

        return rows, lambda rows: [model.learn_one(row) for row in rows], label
    if name == "faisst-denstream":
        import faiss
        from faisst_denstream.DenStream import DenStream
        from loguru import logger

        logger.remove()
        faiss.omp_set_num_threads(1)  # it searches one row at a time, so threads only slow it
        model = DenStream(1 / RECENT, (2.2, 3, 10, 25)[strict], 0.5, radius, 200, radius_multiplier=2)
        return stream.X, model.partial_fit, model.predict
    if name == "pysame Birch":
        from pysame import Birch

        model = Birch(stream.X.shape[1], _classes(stream), radius, (10, 20, 50, 100)[strict])
        return stream.X, model.partial_fit, model.predict
    model = LeaDenStream(**our_options(setting, **options))
    return stream.X, model.learn, model.predict


def _classes(stream: Stream) -> int:
    return round(
        np.median(
            [
                len(set(stream.truth[max(stop - RECENT, 0) : stop].tolist()) - {-1})
                for stop in stream.checkpoints
            ]
        )
    )


def _run_python(
    name: str, stream: Stream, setting: Setting, limit: float, options: dict, labelling: bool = True
) -> tuple[float, list]:
    rows, learn, label = _python_model(name, stream, setting, options)
    spent, labels, start, deadline = 0.0, [], 0, perf_counter() + limit
    for stop in stream.checkpoints:
        for at in range(start, stop, step := stop if name == "densetide" else 500):
            part, began = rows[at : min(at + step, stop)], perf_counter()
            learn(part)
            spent += perf_counter() - began
            if perf_counter() > deadline and name != "densetide":  # whose first call may compile
                raise TimeoutError
        if labelling:
            labels.append(np.asarray(label(rows[max(stop - RECENT, 0) : stop])))
        start = stop
    return spent, labels


def warm_rate(name: str, stream: Stream, setting: Setting) -> float:
    """Rows learned a second by a new model: the best of three passes, or of as many as fit in half a second."""
    passes, deadline = [], perf_counter() + 0.5
    while len(passes) < 3 or perf_counter() < deadline:
        passes.append(_run_python(name, stream, setting, math.inf, {}, labelling=False)[0])
    return stream.checkpoints[-1] / min(passes)


@cache
def _class_path() -> str:
    """MOA's jar, and our driver compiled against it."""
    jar = Path(importlib.util.find_spec("capymoa").origin).parent / "jar" / "moa.jar"
    folder = tempfile.mkdtemp()
    atexit.register(shutil.rmtree, folder)
    subprocess.run(
        ["javac", "-proc:none", "-cp", jar, "-d", folder, Path(__file__).with_name("Moa.java")], check=True
    )
    return f"{jar}{os.pathsep}{folder}"


def _run_moa(name: str, stream: Stream, setting: Setting, limit: float) -> tuple[float, list]:
    """MOA's DenStream and D-Stream have fixed ranges or cells, so the rows are scaled to suit the radius."""
    (radius, strict, _), classes, size = setting, _classes(stream), setting.radius / stream.scale
    kernels = max(classes + 1, int(60 / size))
    options = {
        "MOA DenStream": f"denstream.WithDBSCAN -h {RECENT} -e 0.02 -b 0.4 -m {(2.6, 3, 8, 20)[strict]} -i 200 -l 0.1",
        "MOA CluStream": f"clustream.WithKmeans -h {RECENT} -m {kernels} -t {1 + strict} -k {classes}",
        "MOA D-Stream": f"dstream.Dstream -d 0.999 -m {(1.2, 1.5, 3, 6)[strict]}",
        "MOA ClusTree": f"clustree.ClusTree -h {RECENT} -H {max(2, round(6 - 1.5 * size))}"
        + " -B" * (strict > 1),
    }[name]
    X = (stream.X - stream.X.min(axis=0)) / radius * (0.04 if name == "MOA DenStream" else 0.5)
    with tempfile.NamedTemporaryFile() as file:
        X.astype(">f8").tofile(file.name)
        arguments = [
            file.name,
            stream.checkpoints[-1],
            X.shape[1],
            ",".join(map(str, stream.checkpoints)),
            RECENT,
            options,
        ]
        command = ["java", "-cp", _class_path(), "Moa", *arguments]
        output = subprocess.run(
            list(map(str, command)), capture_output=True, text=True, check=True, timeout=limit
        ).stdout
    *labels, spent = (json.loads(line[1:]) for line in output.splitlines() if line.startswith("@"))
    if name == "MOA ClusTree":  # it has no offline phase, so it is told the number of classes
        fits = (
            KMeans(min(classes, len(centres)), n_init=3, random_state=0).fit(centres) for centres in labels
        )
        labels = [
            fit.predict(X[stop - RECENT : stop]) for fit, stop in zip(fits, stream.checkpoints, strict=True)
        ]
    return spent, labels


def trial(
    name: str, stream: Stream, setting: Setting, limit: float, **options: Any
) -> dict[str, float] | None:
    """Mean scores over the checkpoints and rows learned a second, or None if it failed or ran out of time."""
    try:
        spent, labels = (
            _run_moa(name, stream, setting, limit)
            if name.startswith("MOA")
            else _run_python(name, stream, setting, limit, options)
        )
    except (TimeoutError, subprocess.SubprocessError, ValueError):  # a peer may refuse a setting
        if name == "densetide":
            raise
        return None
    scores = [
        score_labels(stream.truth[max(stop - RECENT, 0) : stop], np.array(found))
        for stop, found in zip(stream.checkpoints, labels, strict=True)
    ]
    return {key: float(np.mean([score[key] for score in scores])) for key in scores[0]} | {
        "rate": stream.checkpoints[-1] / spent
    }


def _steps_from(setting: Setting) -> list[Setting]:
    radius, strict, valley = setting
    moves = ((1.15, 0), (1 / 1.15, 0), (1 / 1.15, -1), (1.15, 1), (1, -1), (1, 1))
    steps = [Setting(radius * factor, strict + step, valley) for factor, step in moves]
    steps[2:2] = [Setting(radius, strict, valley * factor) for factor in (2, 0.5) if valley]
    return [step for step in steps if 0 <= step.strict < 4 and step.valley < 1]


def search(
    name: str, stream: Stream, limit: float, quick: bool = False, valleys: bool = False, **options: Any
) -> dict[Setting, float]:
    """The ARI of each setting that ran: the grid, then steps from the best so far.

    With ``valleys``, the lenient half of the grid leaves it to them to part the clusters.
    """
    grid = [setting._replace(valley=VALLEY * (valleys and setting.strict == 1)) for setting in stream.grid]
    scores: dict[Setting, float | None] = {}

    def attempt(setting: Setting) -> bool:
        result = trial(name, stream, setting, limit, **options)
        scores[setting] = result and result["ari"]
        return result is not None

    def ran() -> dict[Setting, float]:
        return {setting: ari for setting, ari in scores.items() if ari is not None}

    for setting in grid[8:9] if quick else reversed(grid):
        if not attempt(setting) and ran() and setting.strict == 1:  # smaller radii only cost more
            break
    for _ in range(0 if quick else STEPS):
        nearby = (new for old in sorted(ran(), key=scores.get, reverse=True) for new in _steps_from(old))
        untried = (new for new in nearby if not any(np.allclose(new, old, 0.04, 0) for old in scores))
        if setting := next(untried, None):
            attempt(setting)
    return ran()


def tune(name: str, stream: Stream, limit: float, quick: bool, **options: Any) -> Setting | None:
    scores = search(name, stream, limit, quick, **options)
    return max(scores, key=scores.get, default=None)
