"""Small state files to harm, and all that can be read from one."""

from pathlib import Path

import numpy as np
import pandas as pd

from densetide import export, history, load, refresh


def night(number, rows=60, path="in.csv"):
    """Rows that correct a few of the night before, and add more."""
    random, ids = np.random.default_rng(number), np.arange(rows) + number * (rows - 10)
    pd.DataFrame(random.random((rows, 2)) * 8, ids, ["x", "y"]).to_csv(path, index_label="id")
    return path


def nights(path, count, rows=60):
    for number in range(count):
        refresh(night(number, rows), path, id="id", columns="x,y", eps=0.5, min_samples=3)
    return Path(path)


def contents(path):
    """The rows, the runs, and the rows after the first run; None if there is no file."""
    if not Path(path).exists():
        return None
    past, model = history(path), load(path)
    export(path, run=past.oldest_run, labels="oldest.csv")
    runs = [(run.run, run.kind, run.rows, run.eps) for run in past.runs]
    return list(model.assignments()), model.clusters_.centre.tolist(), runs, Path("oldest.csv").read_text()
