"""Labelled streams, where to score them, and the grid of settings that every clusterer is tuned on."""

from functools import cache
from typing import NamedTuple

import numpy as np
import pandas as pd
from sklearn import datasets
from sklearn.neighbors import NearestNeighbors
from sklearn.utils import shuffle

from benchmarks.harness import DATA
from benchmarks.workloads import kdd, unit_scaled
from densetide.datasets import drifting_gaussians, drifting_shapes

RECENT = 1000  # rows scored at each checkpoint; also every clusterer's horizon or half-life
MAIN = ("drifting shapes", "drifting Gaussians", "KDD, every fifth row")
_HELD_OUT = {
    "breast cancer": lambda: datasets.load_breast_cancer(return_X_y=True),
    "8 x 8 digits": lambda: datasets.load_digits(return_X_y=True),
    "20 touching blobs": lambda: datasets.make_blobs(10_000, centers=20, cluster_std=0.7, random_state=7),
    "unequal blobs, 5 columns": lambda: datasets.make_blobs(
        [6000, 2500, 1000, 500], 5, cluster_std=[3, 2, 1, 2], random_state=7
    ),
    "noisy moons": lambda: datasets.make_moons(10_000, noise=0.15, random_state=7),
    "noisy circles": lambda: datasets.make_circles(10_000, noise=0.1, factor=0.5, random_state=7),
}
HELD_OUT = tuple(_HELD_OUT)


class Setting(NamedTuple):
    radius: float
    strict: int  # which of a clusterer's four densities, from lenient to strict
    valley: float = 0.0  # ours only. It comes with ``label_all``, as the peers label every row


class Stream(NamedTuple):
    X: np.ndarray
    truth: np.ndarray
    checkpoints: list[int]
    scale: float  # a typical distance to the tenth neighbour

    @property
    def grid(self) -> list[Setting]:
        """Where tuning starts: six radii, each with the two middle densities."""
        return [Setting(self.scale * size, strict) for size in (0.45, 0.7, 1, 1.4, 2, 3) for strict in (1, 2)]


def file_names() -> list[str]:
    return [
        f"{folder}/{path.name.split('.')[0]}"
        for folder in ("streams", "shapes")
        for path in sorted((DATA / folder).iterdir())
    ]


@cache
def load(name: str, rows: int) -> Stream:
    if name.startswith("drifting"):
        X, truth = (drifting_shapes if "shapes" in name else drifting_gaussians)(rows, seed=1)
    elif name.startswith("KDD"):
        X, truth = (values[::5][: 5 * rows] for values in kdd())
    elif name in HELD_OUT:
        X, truth = shuffle(*_HELD_OUT[name](), random_state=0)
        X = unit_scaled(X)
    else:
        table = pd.read_csv(next(DATA.glob(f"{name}.*"))).drop(columns="batch", errors="ignore")
        table = (table.sample(frac=1, random_state=0) if name.startswith("shapes") else table).head(rows)
        X, truth = table.drop(columns="label").to_numpy(float), table.label.to_numpy()
        X = unit_scaled(X) if X.shape[1] > 3 else X
    step = RECENT if name.startswith("KDD") else max(2 * RECENT, len(X) // 10)
    checkpoints = [*range(step, len(X) - step // 2, step), len(X)]
    if name.startswith("KDD"):  # most windows hold one attack alone, which says nothing
        checkpoints = [
            stop for stop in checkpoints if np.bincount(truth[stop - RECENT : stop]).max() <= 0.9 * RECENT
        ]
    sample = X[: checkpoints[0]][-RECENT:]
    scale = float(np.quantile(NearestNeighbors().fit(sample).kneighbors(sample, 10)[0][:, -1], 0.9))
    return Stream(np.ascontiguousarray(X), truth, checkpoints, scale)
