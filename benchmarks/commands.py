"""The command line, timed as whole processes."""

import json
import os
import shutil
import subprocess
import sys
import tempfile
from pathlib import Path

import numpy as np
import pyarrow as pa
from pyarrow import csv

from benchmarks.harness import Section, checked, duration, ratio, timed
from densetide import IncrementalDBSCAN, LeaDenStream
from densetide.datasets import blobs, drifting_shapes
from densetide.io import Layout, read_rows

FIRST = ["--id", "id", "--columns", "x,y", "--eps", "0.19", "--min-samples", "10"]


def densetide(*arguments: object, **environment: str) -> dict:
    command = [sys.executable, "-m", "densetide", *map(str, arguments), "--json"]
    return json.loads(
        subprocess.run(command, capture_output=True, check=True, env=os.environ | environment).stdout
    )


def write(path: Path, X: np.ndarray, first_id: int = 0) -> Path:
    csv.write_csv(pa.table({"id": first_id + np.arange(len(X)), "x": X[:, 0], "y": X[:, 1]}), path)
    return path


def row(what: str, seconds: float, against: str, theirs: float, limit: float) -> dict:
    return {
        "Command": what,
        "Time": duration(seconds),
        "Against": f"{against}, {duration(theirs)}",
        "Target": f"at most {limit:.2g}x",
        "Ratio": ratio(seconds / theirs, limit, at_most=True),
    }


def refreshes(folder: Path, rows: int, repeats: int) -> tuple[float, float]:
    """The time of a first load, and of a later refresh of a thousandth as many rows (or of 1,000)."""
    X = blobs(rows + max(rows // 1000, 10), 2).X.round(6)
    first = write(folder / "first.csv", X[:rows])
    later = write(folder / "later.csv", X[rows:], rows)
    state = folder / "state"
    loads, updates = [], []
    for _ in range(repeats):
        state.unlink(missing_ok=True)
        loads.append(timed(lambda: densetide("refresh", first, "--state", state, *FIRST))[0])
        seconds, facts = timed(lambda: densetide("refresh", later, "--state", state))
        updates.append(seconds)
    fresh = IncrementalDBSCAN(0.19, 10).fit(X)
    checked((facts["clusters"], facts["noise"]) == (fresh.n_clusters_, np.sum(fresh.labels_ < 0)), "refresh")
    return min(loads), min(updates)


def first_runs(folder: Path) -> list[dict]:
    X, cache = blobs(20_200, 2).X, {"NUMBA_CACHE_DIR": str(folder / "cache")}
    first = write(folder / "first.csv", X[:20_000])
    later = write(folder / "later.csv", X[20_000:], 19_900)
    state = folder / "cold"
    commands = {
        "the first `refresh` after installing": ["refresh", first, "--state", state, *FIRST],
        "then the first that changes a state": ["refresh", later, "--state", state],
        "the first `stream` after installing": [
            "stream",
            first,
            "--columns",
            "x,y",
            "--eps",
            0.3,
            "--min-weight",
            5,
        ],
    }
    table = []
    for name, command in commands.items():
        if command[0] == "stream":
            shutil.rmtree(folder / "cache")
        table.append(
            row(
                name,
                timed(lambda command=command: densetide(*command, **cache))[0],
                "the allowance for compiling",
                30,
                1,
            )
        )
    return table


def run(quick: bool) -> list[Section]:
    large, long = (50_000, 50_000) if quick else (10**7, 5 * 10**6)
    with tempfile.TemporaryDirectory() as name:
        folder = Path(name)
        small = refreshes(folder, 1000, 1 if quick else 7)
        importing = timed(
            lambda: subprocess.run([sys.executable, "-c", "import sklearn.cluster"], check=True),
            1 if quick else 7,
        )[0]
        table = [
            row(f"`refresh`, {what} 1,000 rows", seconds, "`import sklearn.cluster`", importing, 1)
            for what, seconds in zip(("loading", "adding to"), small, strict=True)
        ]
        load, update = refreshes(folder, large, 1 if quick else 2)
        table.append(row(f"`refresh` of 0.1% on {large:,} rows", update, "the first load", load, 1 / 3))

        X = drifting_shapes(long).X.round(6)
        path = write(folder / "stream.csv", X)
        options = ["--columns", "x,y", "--eps", 0.3, "--min-weight", 10]
        seconds, facts = timed(lambda: densetide("stream", path, *options))
        learning, model = timed(lambda: LeaDenStream(0.3, 10).partial_fit(X))
        checked(facts["leaders"] == len(model.leaders_), "stream")
        table.append(row(f"`stream` on {long:,} rows", seconds, "`partial_fit`", learning, 2))
        seconds = timed(lambda: densetide("stream", path, *options, "--labels", folder / "labels.csv"))[0]
        table.append(row("the same, writing labels and scores", seconds, "`partial_fit`", learning, 2))

        path = write(folder / "plain.csv", X[: 2 * long // 5])
        reading, rows = timed(lambda: read_rows([str(path)], Layout(("x", "y"), "id")), 7)
        checked(np.array_equal(rows.coordinates, X[: len(rows)]), "the reader")
        table.append(
            row(
                f"reading {len(rows):,} rows of CSV, in process",
                reading,
                "PyArrow alone",
                timed(lambda: csv.read_csv(path), 7)[0],
                1.5,
            )
        )
        table += [] if quick else first_runs(folder)
    return [
        Section(
            "Commands",
            "Whole processes on CSV files of 2 columns, with start-up. The ratio is our time over the other.",
            table,
        )
    ]
