"""DBSCAN and lasting ids, written plainly. Nothing here comes from the package."""

from collections import Counter
from math import fsum

import numpy as np

EARTH_KM = 6371.0088


def distances(A, B, metric="euclidean"):
    """All distances between two sets of rows; haversine is in kilometres."""
    A, B = np.asarray(A, float), np.asarray(B, float)
    if metric == "haversine":
        (lat, lon), (other_lat, other_lon) = np.radians(A).T[:, :, None], np.radians(B).T[:, None, :]
        h = (
            np.sin((lat - other_lat) / 2) ** 2
            + np.cos(lat) * np.cos(other_lat) * np.sin((lon - other_lon) / 2) ** 2
        )
        return 2 * EARTH_KM * np.arcsin(np.sqrt(np.minimum(h, 1)))
    if metric == "cosine":
        return 1 - A @ B.T / np.outer(np.linalg.norm(A, axis=1), np.linalg.norm(B, axis=1))
    total = np.zeros((len(A), len(B)))
    for a, b in zip(A.T, B.T, strict=True):
        gap = np.abs(a[:, None] - b)
        total = {
            "euclidean": total + gap * gap,
            "manhattan": total + gap,
            "chebyshev": np.maximum(total, gap),
        }[metric]
    return np.sqrt(total) if metric == "euclidean" else total


def neighbourhoods(X, eps, metric):
    """For each row, its neighbours and their distances."""
    X = np.asarray(X, float)
    found = [None] * len(X)
    order = np.argsort(X[:, 0])
    first = X[order, 0]  # only rows that are close in the first column can be close at all
    reach = {"haversine": np.degrees(eps / EARTH_KM), "cosine": np.inf}.get(metric, eps) * 1.001
    for start in range(0, len(X), 128):
        rows = order[start : start + 128]
        others = order[
            first.searchsorted(X[rows[0], 0] - reach) : first.searchsorted(X[rows[-1], 0] + reach, "right")
        ]
        for row, line in zip(rows, distances(X[rows], X[others], metric), strict=True):
            found[row] = (others[line <= eps], line[line <= eps])
    return found


def dbscan(X, eps, min_samples, metric="euclidean", weights=None):
    """Labels of the core rows (-1 elsewhere), and every row's neighbourhood."""
    near = neighbourhoods(X, eps, metric)
    core = np.array(
        [(len(rows) if weights is None else fsum(weights[rows])) >= min_samples for rows, _ in near]
    )
    labels, count = np.full(len(X), -1), 0
    for seed in np.flatnonzero(core):
        if labels[seed] < 0:
            labels[seed], pending = count, [seed]
            while pending:
                rows = near[pending.pop()][0]
                rows = rows[core[rows] & (labels[rows] < 0)]
                labels[rows] = count
                pending.extend(rows)
            count += 1
    return labels, near


def same_partition(first, second):
    pairs = set(zip(np.asarray(first).tolist(), np.asarray(second).tolist(), strict=True))
    one_to_one = len(pairs) == len({a for a, _ in pairs}) == len({b for _, b in pairs})
    return one_to_one and all((a < 0) == (b < 0) for a, b in pairs)


def assert_is_dbscan(labels, is_core, X, eps, min_samples, metric="euclidean", weights=None):
    labels, X = np.asarray(labels), np.asarray(X, float)
    if not len(X):
        assert not len(labels)
        return
    expected, near = dbscan(X, eps, min_samples, metric, weights)
    core = expected >= 0
    assert np.array_equal(is_core, core)
    assert same_partition(labels[core], expected[core])
    for row in np.flatnonzero(~core):
        rows, lengths = (values[core[near[row][0]]] for values in near[row])
        if not len(rows):
            assert labels[row] == -1
        elif metric in ("cosine", "haversine"):  # rounded differently from the package, so ties are open
            assert labels[row] in labels[rows[lengths <= lengths.min() + 1e-9]]
        else:
            assert labels[row] == labels[min(rows[lengths == lengths.min()], key=lambda at: tuple(X[at]))]


def assert_ids_last(before, after, used):
    """``before`` and ``after`` map each core row to its cluster; ``used`` is every id seen before."""
    shared = Counter((before[row], after[row]) for row in before.keys() & after.keys())
    heirs, taken = {}, set()
    for old, new in sorted(
        shared, key=lambda pair: (-shared[pair], pair[0], pair[0] != pair[1], pair[1] in used)
    ):
        if old not in taken and new not in heirs:
            heirs[new] = old
            taken.add(old)
    for new in set(after.values()):
        assert heirs[new] == new if new in heirs else new not in used


def events(before, after):
    """The (kind, cluster, others) that turn one mapping of core rows into another."""
    shared = Counter((before[row], after[row]) for row in before.keys() & after.keys())
    old, new, found = set(before.values()), set(after.values()), {}
    for clusters, side, lone, tangled in ((new - old, 1, "born", "split"), (old - new, 0, "died", "merged")):
        for cluster in sorted(clusters):
            related = sorted(
                (-count, link[1 - side]) for link, count in shared.items() if link[side] == cluster
            )
            key = (tangled, related[0][1]) if related else (lone, cluster)
            found[key] = found.get(key, ()) + (cluster,) * bool(related)
    return {(*key, others) for key, others in found.items()}


def window_end(times, sent, stayed, span):
    """The newest time that is not past an unconfirmed jump. ``times`` maps each row to its time.

    ``sent`` are the rows of the batch, and ``stayed`` those of the model that it left alone.
    """
    stretches = []
    for row in sorted(times, key=times.get):
        if not stretches or times[row] - times[stretches[-1][-1]] > span:
            stretches.append([])
        stretches[-1].append(row)
    followed = stretches[0]
    for stretch in stretches[1:]:
        displaced = [row for row in followed if times[row] > times[followed[-1]] - span]
        is_heard = any(row in sent or (row in stayed and len(stayed) > 1) for row in stretch)
        is_all_that_came = len(sent) >= 3 and set(sent) <= set(stretch)
        if is_all_that_came or (is_heard and len(stretch) ** 2 >= len(displaced)):
            followed = stretch
    return times[followed[-1]]
