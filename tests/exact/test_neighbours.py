"""``neighbors`` and ``explain`` of the estimator, against all distances."""

import numpy as np
import pandas as pd
import pytest
from reference import distances
from sklearn.exceptions import NotFittedError

from densetide import IncrementalDBSCAN

#: eps as it is given, and in the reference's units; and how many of ours make one of those.
METRICS = {
    "euclidean": (2, 2, 1),
    "manhattan": (3, 3, 1),
    "chebyshev": (2, 2, 1),
    "cosine": (0.00002, 0.00002, 1),
    "haversine": ("230km", 230, 1000),
}


def changed_model(metric, weighted=False):
    """Rows on a grid, for ties, of which some were deleted and some moved in place."""
    random = np.random.default_rng(1)
    X = random.integers(1, 45, (700, 2)).astype(float)
    weights = random.integers(0, 5, 700) / 2 if weighted else np.ones(700)
    model = IncrementalDBSCAN(METRICS[metric][0], 6, metric).fit(X, sample_weight=weights)
    X[20:30] = random.integers(1, 45, (10, 2))
    model.update(X[20:30], range(20, 30), delete=range(20), sample_weight=weights[20:30])
    rows = model.assignments()
    return model, rows, X[rows.ids], weights[rows.ids]


@pytest.mark.parametrize("metric", METRICS)
def test_neighbors_are_the_rows_within_eps_nearest_first(metric):
    (model, rows, X, _), (_, eps, unit) = changed_model(metric), METRICS[metric]
    queries = np.random.default_rng(2).integers(1, 60, (300, 2))
    found, table = model.neighbors(queries), distances(queries, X, metric)
    place = {id: at for at, id in enumerate(rows.ids.tolist())}
    places = np.array([place[id] for id in found.ids.tolist()])
    pairs = np.column_stack([found.query, places]).tolist()
    assert sorted(pairs) == np.argwhere(table <= eps).tolist() != []
    assert found.distances == pytest.approx(table[found.query, places] * unit, rel=1e-9, abs=1e-12)
    assert (order := list(zip(found.query, found.distances, strict=True))) == sorted(order)
    assert np.array_equal(found.labels, rows.labels[places])
    assert np.array_equal(found.is_core, rows.is_core[places])


def test_neighbors_takes_tables_and_text_ids_and_settles_ties_by_age():
    table = pd.DataFrame({"x": [2.0, 0, 1, 9], "y": 0.0})
    model = IncrementalDBSCAN(1, 3).fit(table, ids=list("zabc"))
    found = model.neighbors(pd.DataFrame({"y": [5, 0], "x": [5, 1]}))
    assert list(found) == [(1, "b", 0, 0, True), (1, "z", 1, 0, False), (1, "a", 1, 0, False)]
    assert list(found.to_pandas()) == ["query", "ids", "distances", "labels", "is_core"]


def test_neighbors_of_nothing_and_of_bad_rows():
    with pytest.raises(NotFittedError):
        IncrementalDBSCAN().neighbors([[0, 0]])
    model = IncrementalDBSCAN(1, 2).fit([[0, 0], [0, 1]])
    assert len(model.neighbors([])) == 0
    with pytest.raises(ValueError, match="row 1: column 0 is NaN"):
        model.neighbors([[0, 0], [np.nan, 0]])
    with pytest.raises(ValueError, match="3 features"):
        model.neighbors([[0, 0, 0]])
    model.update(delete=[0, 1])
    assert len(model.neighbors([[0, 0]])) == 0


@pytest.mark.parametrize("weighted", [False, True])
@pytest.mark.parametrize("metric", METRICS)
def test_each_row_is_explained_by_its_neighbourhood(metric, weighted):
    (model, rows, X, weights), (_, eps, unit) = changed_model(metric, weighted), METRICS[metric]
    kinds = set()
    for id, label, line in zip(rows.ids, rows.labels, distances(X, X, metric), strict=True):
        why, near = model.explain(id), line <= eps
        weight = weights[near].sum()
        kind = "core" if weight >= 6 else "border" if rows.is_core[near].any() else "noise"
        assert (why.kind, why.cluster, why.weight, why.lacking) == (kind, label, weight, max(6 - weight, 0))
        assert (why.neighbors[0], sorted(why.neighbors)) == (id, sorted(rows.ids[near]))
        assert why.distances == pytest.approx(np.sort(line[near]) * unit, rel=1e-9, abs=1e-12)
        assert why.touches == sorted(set(rows.labels[near & rows.is_core]) - {label})
        if kind != "core":
            core, least = why.nearest_core, line[rows.is_core].min()
            assert (core.distance / unit, line[rows.ids == core.id][0]) == pytest.approx((least, least))
            assert core.cluster == rows.labels[rows.ids == core.id][0]
            assert kind == "noise" or core.cluster == label
        kinds.add(kind)
    assert kinds == {"core", "border", "noise"}


def test_the_words():
    X = [[0], [0], [0.5], [1], [2], [3], [3.5], [4], [4], [9]]
    model = IncrementalDBSCAN(1, 4).fit(X)
    assert str(model.explain("4")).splitlines() == [
        "Row 4 is a border row of cluster #0.",
        "Within eps (1) it has 3 rows, itself included; min_samples is 4, so it lacks 1.",
        "The nearest core is row 3 of cluster #0, at a distance of 1, which is within eps, so it joins that cluster.",
        "It also touches #1, but only a core joins clusters together.",
        "Its neighbours, nearest first: 3 (1), 5 (1).",
    ]
    assert "at a distance of 5, which is beyond eps" in str(model.explain(9))
    assert "no core at all" in str(IncrementalDBSCAN(1, 40).fit(X).explain(0))
    assert str(IncrementalDBSCAN().fit(np.zeros((500, 1))).explain(0)).endswith("10 (0) and 489 more.")


def test_an_id_is_what_it_reads_as():
    model = IncrementalDBSCAN(1, 1).fit([[0], [5]], ids=["7", "007"])
    assert (model.explain(7).neighbors, model.explain("007").neighbors) == (["7"], ["007"])
    with pytest.raises(ValueError, match="no row with the id 8"):
        model.explain(8)
    with pytest.raises(TypeError, match="one row"):
        model.explain([7, 8])
