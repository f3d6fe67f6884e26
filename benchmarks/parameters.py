"""Automatic parameters against the best of a grid that is allowed to see the labels."""

import warnings
from itertools import product

import numpy as np
import pandas as pd
from sklearn.cluster import HDBSCAN
from sklearn.metrics import adjusted_rand_score
from sklearn.neighbors import NearestNeighbors
from sklearn.preprocessing import minmax_scale

from benchmarks.harness import DATA, Section, duration, timed
from densetide import IncrementalDBSCAN, LeaDenStream, suggest_parameters
from densetide.datasets import blobs
from densetide.evaluation import predict_then_learn

SHAPES = {
    "developed on": (
        "aggregation",
        "atom",
        "chameleon_t4_8k",
        "compound",
        "d31",
        "jain",
        "spiral",
        "unbalance",
    ),
    "held out": ("chainlink", "chameleon_t7_10k", "hdbscan", "worms_2"),
}
STREAMS = {
    "developed on": ("bench1_11k", "pendigits", "shuttle_binary", "souza_4CR"),
    "held out": ("covertype_first20k", "gas_sensor_drift_partial", "souza_GEARS_2C_2D"),
}
STREAM_ROWS = 30_000
MARGIN = 0.10


def read(folder: str, name: str) -> tuple[np.ndarray, np.ndarray]:
    table = pd.read_csv(next((DATA / folder).glob(f"{name}.csv*")))
    truth = np.where(table["label"] == -1, -1, pd.factorize(table["label"])[0])
    return table.filter(regex=r"^x\d+$").to_numpy(float), truth


def grid(X: np.ndarray, thresholds: tuple[int, ...], radii: int) -> list[tuple[float, int]]:
    """For each threshold, radii from a fifth of the rows being core to well past all of them."""
    thresholds = tuple(k for k in thresholds if k <= len(X) / 5)
    reach = NearestNeighbors().fit(X).kneighbors(X[:: len(X) // 500 + 1], max(thresholds))[0]
    settings = []
    for k in thresholds:
        low, high = np.quantile(reach[reach[:, k - 1] > 0, k - 1], [0.2, 0.95])
        settings += [(float(eps), k) for eps in np.geomspace(low, 2 * high, radii)]
    return settings


def score_shapes(name: str, quick: bool) -> dict[str, float]:
    X, truth = read("shapes", name)
    order = np.random.default_rng(0).permutation(len(X))
    X, truth = X[order], truth[order]

    def exact(*settings: float | str) -> float:
        return adjusted_rand_score(truth, IncrementalDBSCAN(*settings).fit(X).labels_)

    def stream(*settings: float) -> float:
        return adjusted_rand_score(truth, LeaDenStream(*settings).learn(X).predict(X))

    found, held = suggest_parameters(X), X[: int(LeaDenStream().half_life / np.log(2))]
    return {
        "suggested": exact(found.eps, found.min_samples),
        "DBSCAN, tuned": max(
            exact(*pair) for pair in grid(X, (3, 5, 10, 20, 40, 80, 200), 6 if quick else 24)
        ),
        "HDBSCAN, defaults": adjusted_rand_score(truth, HDBSCAN(copy=True).fit_predict(X)),
        "stream, defaults": stream(),
        "stream, tuned": max(stream(*pair) for pair in grid(held, (3, 6, 15, 40, 100), 4 if quick else 16)),
    }


def score_stream(name: str, quick: bool) -> dict[str, float]:
    X, truth = (values[: 5000 if quick else STREAM_ROWS] for values in read("streams", name))
    X, scores = minmax_scale(X), {}
    for half_life in (10_000, 1000):

        def score(*settings: float, half_life: int = half_life) -> float:
            model = LeaDenStream(*settings, half_life=half_life)
            return float(predict_then_learn(model, X, truth).ari.mean())

        pairs = grid(X[: int(half_life / np.log(2))], (5, 20, 80), 3 if quick else 8)
        scores[f"automatic, half-life {half_life:,}"] = score()
        scores[f"tuned, half-life {half_life:,}"] = max(score(*pair) for pair in pairs)
    return scores


def tabulate(
    scores: dict[tuple[str, str], dict[str, float]], targets: dict[str, str]
) -> list[dict[str, str]]:
    """A row for each set, then the means. ``targets`` pairs each untuned column with its tuned one."""
    table = pd.DataFrame(scores).T
    rows = [
        {"set": name, "use": use} | row.map("{:.2f}".format).to_dict()
        for (use, name), row in table.iterrows()
    ]
    for use, part in [*table.groupby(level=0), ("all", table)]:
        means = part.mean()
        cells = means.map("{:.3f}".format).to_dict()
        for untuned, tuned in targets.items():
            cells[untuned] += " (missed)" * bool(means[untuned] < means[tuned] - MARGIN)
        rows.append({"set": "**mean**", "use": use} | cells)
    return rows


def time_suggestion(rows: int) -> dict[str, str]:
    X, truth = blobs(rows, 2)
    seconds, found = timed(lambda: suggest_parameters(X))
    labels = IncrementalDBSCAN(found.eps, found.min_samples).fit(X).labels_
    return {
        "rows": f"{rows:,}",
        "time": duration(seconds),
        "eps, min_samples": f"{found.eps}, {found.min_samples}",
        "clusters": f"{labels.max() + 1:,}",
        "blobs": f"{truth.max() + 1:,}",
        "noise": f"{(labels < 0).mean():.0%}",
        "ARI of clustered rows": f"{adjusted_rand_score(truth[labels >= 0], labels[labels >= 0]):.2f}",
    }


def run(quick: bool) -> list[Section]:
    def named(sets: dict[str, tuple[str, ...]]) -> list[tuple[str, str]]:
        every = [pair for use, names in sets.items() for pair in product([use], names)]
        return every[:2] if quick else every

    with warnings.catch_warnings():
        warnings.simplefilter("ignore", UserWarning)  # poor settings on the grid overflow the summary
        shapes = {(use, name): score_shapes(name, quick) for use, name in named(SHAPES)}
        streams = {(use, name): score_stream(name, quick) for use, name in named(STREAMS)}
    return [
        Section(
            "Automatic parameters on shapes",
            "ARI over all rows, with noise as one more group. Rows are shuffled; the stream learns them all, "
            'then predicts them. "Tuned" is the best of up to 168 settings (80 for the stream). '
            f"The target is a mean within {MARGIN:.2f} of tuned, and above scikit-learn's HDBSCAN. "
            'The constants were set on generated data and the sets marked "developed on". The scores of '
            "the others were seen during that work, so they are not a blind test.",
            tabulate(shapes, {"suggested": "DBSCAN, tuned", "stream, defaults": "stream, tuned"}),
        ),
        Section(
            "Automatic parameters on streams",
            f"The first {STREAM_ROWS:,} rows, min-max scaled. Batches of 1,000 are predicted, then learned; "
            'this is the mean ARI, true noise left out. "Tuned" is the best of 24 pairs of `eps` and '
            "`min_weight`. The half-life is not chosen automatically; 10,000 is its default.",
            tabulate(
                streams, {f"automatic, half-life {h}": f"tuned, half-life {h}" for h in ("10,000", "1,000")}
            ),
        ),
        Section(
            "Time to suggest parameters",
            "`suggest_parameters` on two columns of Gaussian blobs, some of which overlap, with 2% noise. "
            "The clusters, the noise and the ARI come from a fit of all rows with the suggestion.",
            [time_suggestion(rows) for rows in ((20_000,) if quick else (100_000, 1_000_000, 10_000_000))],
        ),
    ]
