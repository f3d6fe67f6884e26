"""What a model's memory costs: the time to go back, and the size of the file."""

import tempfile
from pathlib import Path

import numpy as np

from benchmarks.commands import FIRST, densetide, write
from benchmarks.harness import Section, checked, duration, ratio, timed
from densetide import refresh
from densetide.datasets import blobs
from densetide.model.file import FileStore


def going_back(folder: Path, rows: int) -> list[dict]:
    night, state = rows // 1000, folder / "state"
    X, then, now = blobs(rows + 10 * night, 2).X.round(6), folder / "then.parquet", folder / "now.parquet"
    first = write(folder / "first.csv", X[:rows])
    densetide("refresh", first, "--state", folder / "warm", *FIRST)
    load = timed(lambda: densetide("refresh", first, "--state", state, *FIRST, "--labels", then))[0]
    for start in range(rows, len(X), night):
        densetide("refresh", write(folder / "night.csv", X[start : start + night], start), "--state", state)
    commands = {
        "`history`": ["history"],
        "`export` of the labels, 10 runs back": ["export", "--run", 1, "--labels", now],
        "`export` of the changes since then": [
            "export",
            "--since",
            1,
            "--changes",
            folder / "changes.parquet",
        ],
        "`explain` of a row": ["explain", "--row", 7],
        "`retune`, eps a tenth wider": ["retune", "--eps", 0.209, "--dry-run"],
        "`undo` of 10 runs": ["undo", "--to-run", 1, "--dry-run"],
    }
    times = {
        name: timed(lambda given=given: densetide(given[0], state, *given[1:]), 3)[0]
        for name, given in commands.items()
    }
    checked(now.read_bytes() == then.read_bytes(), "export")
    densetide("undo", state, "--to-run", 1, "--labels", now)
    checked(now.read_bytes() == then.read_bytes(), "undo")
    return [
        {"Command": name, "Time": duration(seconds), "Over the first load": ratio(seconds / load)}
        for name, seconds in ({"the first load, with labels": load} | times).items()
    ]


def sizes(folder: Path, runs: int) -> list[dict]:
    random, state, table = np.random.default_rng(0), folder / "window", []
    for run in range(1, runs + 1):
        night = write(folder / "night.csv", random.normal(run / 50, 3, (200, 2)), 200 * run)
        facts = refresh(night, state, id="id", columns="x,y", eps=0.19, min_samples=10, window=20_000)
        if run % (runs // 4) == 0:
            store = FileStore(state)
            store.open()
            log = sum(len(data) for _, data in store.read("run"))
            store.close()
            checked(facts.rows == min(200 * run, 20_000), "the window")
            kilobytes = {
                "File": state.stat().st_size,
                "Runs and events": log,
                "The rest": state.stat().st_size - log,
            }
            table.append(
                {"Runs": f"{run:,}"} | {name: f"{size / 1000:,.0f} kB" for name, size in kilobytes.items()}
            )
    return table


def run(quick: bool) -> list[Section]:
    rows, runs = (20_000, 20) if quick else (10**6, 2000)
    with tempfile.TemporaryDirectory() as name:
        return [
            Section(
                "Going back",
                f"Whole processes on a state file of {rows:,} rows in 2 columns, after 10 runs that each added 0.1%. "
                "`retune` and `undo` are dry runs, so they leave out the commit.",
                going_back(Path(name), rows),
            ),
            Section(
                "The size of a state",
                "Each run brings 200 drifting rows into a window of 20,000, and 30 runs are kept.",
                sizes(Path(name), runs),
            ),
        ]
