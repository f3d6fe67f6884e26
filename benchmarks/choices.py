"""The effect of each choice that the stream engine makes where its paper is silent or departed from."""

import warnings
from unittest import mock

import numpy as np

from benchmarks.harness import Section
from benchmarks.stream_data import MAIN, Stream, load
from benchmarks.stream_peers import search
from densetide import LeaDenStream

STREAMS = (
    *MAIN,
    "shapes/chameleon_t4_8k",
    "shapes/chameleon_t7_10k",
    "shapes/d31",
    "shapes/worms_2",
    "streams/souza_GEARS_2C_2D",
    "streams/pendigits",
)


def sweep(stream: Stream, **options: object) -> str:
    if options.get("metric") == "mahalanobis":  # the grid of radii must be in whitened units
        space = (
            LeaDenStream(1, 1, metric="mahalanobis")
            .learn(stream.X[:4096])
            ._engine.recluster()[0]
            .choice.space
        )
        sample = space.project(stream.X[: stream.checkpoints[0]][-500:])
        stream = stream._replace(
            scale=float(np.quantile(np.sort(np.linalg.norm(sample[:, None] - sample, axis=2))[:, 5], 0.9))
        )
    scores = list(search("densetide", stream, 60, **options).values())
    return f"{max(scores):.2f} ({np.median(scores):.2f})"


def run(quick: bool) -> list[Section]:
    table = []
    shapes = load(MAIN[0], 4000 if quick else 20_000)
    stretched = {
        "drifting shapes, one column x 30": shapes._replace(X=shapes.X * [30, 1], scale=shapes.scale * 5)
    }
    with warnings.catch_warnings(action="ignore"):
        for name, stream in (
            {name: load(name, 20_000) for name in STREAMS * (not quick)} | stretched
        ).items():
            row = {
                "Stream": name,
                "Default": sweep(stream),
                "The paper's density rule": sweep(stream, density="leader"),
            }
            with mock.patch("densetide.stream.settings.MINI_RADIUS", 10.0):
                row["No mini-micro leaders"] = sweep(stream)
            row["Mahalanobis"] = sweep(stream, metric="mahalanobis")
            row["`valley=0.2`"], row["`label_all`"] = sweep(stream, valley=0.2), sweep(stream, label_all=True)
            table.append(row)
    method = (
        "The best ARI over the settings tried on the whole stream, and in brackets the median, which shows "
        "how forgiving a variant is. Each column differs from the default in one way; "
        "[algorithms.md](algorithms.md) explains them."
    )
    return [Section("Choices in the stream engine", method, table)]
