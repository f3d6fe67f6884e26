"""Piles of equal or nearly equal rows cost linear work, however light they are, and stay exact."""

import numpy as np
import pytest
from reference import assert_is_dbscan, distances

from densetide import IncrementalDBSCAN, suggest_parameters
from densetide.dbscan import borders, cores

# With eps=1: min_samples, as a function of a pile's size, and each pile's place and the weight of its rows.
LAYOUTS = {
    "weightless": (lambda size: 5, {0: lambda size: 0, 9: lambda size: 5}),
    "light": (lambda size: 5, {0: lambda size: 1 / size}),
    "only core as a whole": (lambda size: 1, {0: lambda size: 1 / size}),
    "below min_samples": (lambda size: size + 1, {0: None}),
    "several": (lambda size: 9 * size, dict.fromkeys([0, 0.3, 0.6, 0.9, 1.2])),
    "beside cores": (lambda size: 3 * size, dict.fromkeys([0, 0.8, 1.6])),
    "between clusters": (lambda size: 4 * size, dict.fromkeys([-0.1, 0, 0.8, 1.6, 2.5, 3.3, 3.4])),
}
SHAPES = [(2, 0), (2, 1e-4), (40, 0), (40, 1e-4)]  # columns, and how far a pile's rows stray


def piles(name, size, columns, jitter):
    """Rows, their weights or None, and min_samples."""
    min_samples, places = LAYOUTS[name]
    random = np.random.default_rng(0)
    X = random.normal(size=(size * len(places), columns)) * jitter
    X[:, 0] += np.repeat(list(places), size)
    order = random.permutation(len(X))
    if None in places.values():
        return X[order], None, min_samples(size)
    weights = np.repeat([weigh(size) for weigh in places.values()], size)
    return X[order], weights[order].astype(float), min_samples(size)


def assert_exact(model, X, weights):
    found = model.assignments()
    weights = None if weights is None else weights[found.ids]
    assert_is_dbscan(found.labels, found.is_core, X[found.ids], 1, model.min_samples, model.metric, weights)


@pytest.fixture
def work(monkeypatch):
    """Gives the scans and visits that the searches for cores and for borders take within a call."""
    counts = []

    def count(module, counted):
        run = module.run

        def counting(step, total, *arguments, **options):
            run(step, total, *arguments, **options)
            counts.append(int(np.sum(getattr(arguments[-1], counted, 0))))

        monkeypatch.setattr(module, "run", counting)

    def measure(call):
        counts.clear()
        call()
        return sum(counts)

    count(cores, "scans")
    count(borders, "visits")
    return measure


@pytest.mark.parametrize(("columns", "jitter"), SHAPES)
@pytest.mark.parametrize("name", LAYOUTS)
def test_the_work_for_each_row_hardly_grows_with_the_piles(name, columns, jitter, work):
    def work_for_each_row(size):
        X, weights, min_samples = piles(name, size, columns, jitter)
        model = IncrementalDBSCAN(1, min_samples)
        calls = (
            lambda: model.fit(X, sample_weight=weights),
            lambda: model.predict(X),
            lambda: model.update(X[:3], sample_weight=None if weights is None else weights[:3]),
            lambda: model.update(delete=range(6)),
        )
        return np.array([work(call) for call in calls]) / len(X)

    small, large = work_for_each_row(2048), work_for_each_row(16_384)
    assert small[0] > 0
    assert large[1] < 3 * small[1] + 1  # quadratic work would be 8 times as much
    assert large.max() < 4 * small.max()


def test_suggesting_for_a_light_pile_takes_linear_work(work):
    def work_for_each_row(size):
        X = np.random.default_rng(0).normal(size=(size, 2)) * 1e-6
        return work(lambda: suggest_parameters(X, min_samples=2 * size)) / size

    assert 0 < work_for_each_row(8192) < 4 * work_for_each_row(1024)


@pytest.mark.parametrize(("columns", "jitter"), [(2, 0), (2, 0.02), (9, 0), (9, 0.005)])
@pytest.mark.parametrize("name", LAYOUTS)
def test_piles_are_clustered_exactly(name, columns, jitter):
    X, weights, min_samples = piles(name, 256, columns, jitter)
    model = IncrementalDBSCAN(1, min_samples).fit(X, sample_weight=weights)
    assert_exact(model, X, weights)
    model.update(delete=range(3))
    assert_exact(model, X, weights)
    model.update(X[:3], range(3), sample_weight=None if weights is None else weights[:3])
    assert_exact(model, X, weights)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
def test_rows_midway_between_two_piles_of_cores_join_the_nearest_core(metric):
    random = np.random.default_rng(1)
    places, sizes = [-1.6, -0.8, 0, 0.8, 1.6], [1, 700, 700, 700, 1]
    X = random.normal(size=(sum(sizes), 2)) * 0.01
    X[:, 0] += np.repeat(places, sizes)
    weights = np.repeat([5.0, 0, 0, 0, 5], sizes)
    model = IncrementalDBSCAN(1, 5, metric).fit(X, sample_weight=weights)
    assert_exact(model, X, weights)
    assert set(model.labels_[701:1401]) == {0, 1}

    asked, core = random.normal(size=(1000, 2)) * 0.01, model.core_sample_indices_
    nearest = core[distances(asked, X[core], metric).argmin(axis=1)]
    assert np.array_equal(model.predict(asked), model.labels_[nearest])


@pytest.mark.parametrize(("gap", "n_clusters"), [(1, 1), (np.nextafter(1, 2), 0)])
def test_a_pile_at_exactly_eps_counts_and_one_just_beyond_does_not(gap, n_clusters):
    X = np.repeat([[0.0], [gap]], 3000, axis=0)
    assert IncrementalDBSCAN(1, 6000).fit(X).n_clusters_ == n_clusters
