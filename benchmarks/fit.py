"""DBSCAN from scratch, beside scikit-learn and the C++ package ``dbscan``."""

import tempfile
from pathlib import Path
from typing import Any

import numpy as np

from benchmarks.harness import Section, checked, duration, isolated, peak_gigabytes, ratio, timed

PEER_SECONDS, PEER_GIGABYTES = 40, 8


def measure(
    who: str, path: Path, eps: Any, min_samples: int, metric: str
) -> tuple[float, np.ndarray, np.ndarray, np.ndarray]:
    from benchmarks.workloads import as_euclidean

    def cluster(X: np.ndarray) -> tuple[np.ndarray, np.ndarray]:
        if who == "dbscan":
            from dbscan import DBSCAN

            return DBSCAN(*as_euclidean(X, eps, metric), min_samples)
        if who == "scikit-learn":
            from sklearn.cluster import DBSCAN

            points, radius = as_euclidean(X, eps, metric)
            norm = metric if metric in ("manhattan", "chebyshev") else "euclidean"
            model = DBSCAN(
                radius, min_samples=min_samples, metric=norm, n_jobs=-1 if len(X) > 1000 else 1
            ).fit(points)
        else:
            from densetide import IncrementalDBSCAN

            model = IncrementalDBSCAN(eps, min_samples, metric, n_jobs=1 if who == "one thread" else -1).fit(
                X
            )
        return model.labels_, model.core_sample_indices_

    X = np.load(path)
    cluster(X[:2000])
    before = peak_gigabytes()
    seconds, (labels, cores) = timed(lambda: cluster(X))
    peak = np.array([peak_gigabytes(), peak_gigabytes() - before])
    if seconds < 3:
        seconds = min(seconds, timed(lambda: cluster(X), 4 if seconds < 0.5 else 1)[0])
    is_core = np.zeros(len(X), bool)
    is_core[cores] = True
    return seconds, peak, labels, is_core


def gigabytes(peak: np.ndarray) -> str:
    return "{:.2f}; {:.2f}".format(*peak)


def run(quick: bool) -> list[Section]:
    from benchmarks.workloads import WORKLOADS, Workload, gaussians, passes_spot_check, same_clusters

    times, memory = [], []
    for name, (make, *settings) in (
        {"blobs 20k x 2": Workload(gaussians(20_000, 2), 0.19, 10)} if quick else WORKLOADS
    ).items():
        with tempfile.TemporaryDirectory() as folder:
            np.save(path := Path(folder) / "rows.npy", X := make())
            seconds, peak, labels, is_core = isolated(measure, "densetide", path, *settings)
            checked(passes_spot_check(X, *settings, labels, is_core), name)
            row = {
                "Workload": name,
                "eps, min_samples": f"{settings[0]}, {settings[1]}",
                "densetide": duration(seconds),
            }
            peaks = {"Workload": name, "densetide": gigabytes(peak)}
            for peer, target in (("dbscan", 2), ("scikit-learn", 10 if X.shape[1] <= 34 else 2)):
                if peer == "dbscan" and (
                    not 2 <= X.shape[1] <= 20 or settings[2] in ("manhattan", "chebyshev")
                ):
                    result = "refuses"
                else:
                    result = isolated(
                        measure,
                        peer,
                        path,
                        *settings,
                        seconds=PEER_SECONDS,
                        gigabytes=PEER_GIGABYTES * (1 + (peer == "dbscan")),
                    )
                if isinstance(result, str):
                    row[peer], row[f"vs {peer}"], peaks[peer] = result, "", result
                else:
                    row[peer] = duration(result[0]) + (
                        "" if same_clusters(labels, is_core, *result[2:]) else ", differs"
                    )
                    row[f"vs {peer}"], peaks[peer] = ratio(result[0] / seconds, target), gigabytes(result[1])
                    if peer == "dbscan":
                        whole, added = (peak / np.maximum(result[1], 1e-3)).tolist()
                        peaks["densetide / dbscan"] = f"{ratio(whole, 0.5, at_most=True)}; {ratio(added)}"
            if len(X) >= 10**5 and len(times) < 9:
                row["Gain from threads"] = ratio(
                    isolated(measure, "one thread", path, *settings)[0] / seconds, 1.6
                )
        times.append(row)
        memory += [peaks] * (quick or (len(X) >= 400_000 and len(times) <= 12))
    return [
        Section(
            "Clustering from scratch",
            "`fit`, best of up to five runs, each program in a process of its own. The kernels were tuned on "
            "the first nine workloads and the last. Our answer is checked by brute force on sampled rows; a "
            'peer\'s is marked "differs" unless its cores, their partition and its noise equal ours. Targets: 2x '
            "`dbscan`; 10x scikit-learn up to 34 columns and 2x above; 1.6x from the second thread.",
            times,
        ),
        Section(
            "Memory",
            "In GB: the peak resident size of the whole process after one `fit`, with its imports and the "
            "input; then how much of that the `fit` added. Targets: half of `dbscan`'s; KDD under 1 GB; 10M "
            "x 3 under 2.5 GB.",
            memory,
        ),
    ]
