"""The leaders, against the plain reference and against themselves however the stream is cut."""

import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from pathlib import Path

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from stream_reference import PlainStream

from densetide import LeaDenStream, load


def stream(seed, rows, columns):
    """Three drifting blobs and noise, with weights, and times that are tied, irregular and late."""
    random = np.random.default_rng(seed)
    X = random.integers(0, 3, (rows, 1)) * 4 + random.normal(0, 1 / np.sqrt(columns), (rows, columns))
    X += np.linspace(1, 3, rows)[:, None] + (random.random((rows, 1)) < 0.1) * random.uniform(
        0, 20, (rows, columns)
    )
    times = np.cumsum(
        random.choice([0, 0.37, 1.13, 45.1], rows, p=[0.3, 0.3, 0.39, 0.01])
    ) - random.exponential(3, rows)
    return X, random.uniform(0.2, 3, rows) * (random.random(rows) > 0.05), times


def facts(model):
    leaders = model.leaders_
    return np.column_stack([leaders.id, leaders.micro, leaders.weight, leaders.radius, leaders.centre])


@settings(max_examples=30)
@given(
    seed=st.integers(0, 2**32),
    columns=st.sampled_from([1, 2, 3, 7, 14]),
    metric=st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
    memory=st.sampled_from([{"half_life": 25.5}, {"half_life": 150.5}, {"window": 120}]),
    density=st.sampled_from(["neighborhood", "leader"]),
    timed=st.booleans(),
)
def test_the_kernels_keep_the_same_leaders_as_the_paper(seed, columns, metric, memory, density, timed):
    X, weights, times = stream(seed, 400, columns)
    options = {"eps": 1.3, "min_weight": 2.7, "metric": metric, "density": density} | memory
    model, plain = LeaDenStream(**options).learn(X, weights, times if timed else None), PlainStream(**options)
    for row, weight, time in zip(X, weights, times, strict=True):
        plain.learn(row, weight, time if timed else None)
    np.testing.assert_allclose(facts(model), plain.leaders(), rtol=1e-7, atol=1e-7)

    leaders = model.leaders_
    if density == "leader":
        np.testing.assert_allclose(
            sorted(model.centres_.centre.tolist()), sorted(map(list, plain.list_centres()))
        )
    else:
        near = reference.distances(leaders.centre, leaders.centre, metric) <= 1.3
        assert np.array_equal(leaders.is_dense, near @ leaders.weight >= 2.7)
    dense = model.centres_
    if len(dense):
        link = 1.3 * {"neighborhood": 1.1, "leader": 1.5}[density]
        assert reference.same_partition(dense.cluster, reference.dbscan(dense.centre, link, 1, metric)[0])
        lengths = reference.distances(X, dense.centre, metric)
        reach = 1.3 * (1.5 if columns <= 4 else np.sqrt(1.25 + 2 / np.sqrt(columns)))
        expected = np.where(lengths.min(axis=1) <= reach, dense.cluster[lengths.argmin(axis=1)], -1)
        assert np.array_equal(model.predict(X), expected)
        np.testing.assert_allclose(model.score_samples(X), -lengths.min(axis=1) / reach, atol=1e-9)


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    columns=st.sampled_from([2, 9]),
    metric=st.sampled_from(["euclidean", "manhattan", "chebyshev", "cosine", "haversine", "mahalanobis"]),
    memory=st.sampled_from([{"half_life": 300}, {"half_life": 3000, "max_leaders": 150}, {"window": 900}]),
    timed=st.booleans(),
    on_grid=st.booleans(),
    cuts=st.lists(st.integers(0, 5000), max_size=8).map(sorted),
)
def test_the_summary_does_not_depend_on_how_the_stream_is_cut(
    seed, columns, metric, memory, timed, on_grid, cuts
):
    X, weights, times = stream(seed, 5000, 2 if metric == "haversine" else columns)
    X, eps = np.round(X) + 0.5 if on_grid else X, {"haversine": "100km", "cosine": 0.002}.get(metric, 1.0)
    whole, model = (LeaDenStream(eps, 5, metric=metric, **memory) for _ in range(2))
    with tempfile.TemporaryDirectory() as folder, warnings.catch_warnings(action="ignore"):
        whole.learn(X, weights, times if timed else None)
        for step, rows in enumerate(np.split(np.arange(len(X)), cuts)):
            method = model.learn if step % 2 else model.partial_fit
            method(X[rows], sample_weight=weights[rows], times=times[rows] if timed else None)
            model.save(Path(folder) / "state")
            model = [model, load(Path(folder) / "state"), pickle.loads(pickle.dumps(model))][step % 3]
    assert np.array_equal(facts(model), facts(whole))
    assert reference.same_partition(model.predict(X), whole.predict(X))


def swelling(columns, spread):
    """Rows that call for a few micro leaders, then for too many to measure one by one, and twice over."""
    random, sizes = np.random.default_rng(columns), [1, spread, 1, spread, 1]
    return np.concatenate([random.uniform(0, size, (800, columns)) for size in sizes])


@pytest.mark.parametrize(("columns", "spread", "eps"), [(2, 90, 1), (40, 9, 2.6), (130, 9, 4.9)])
def test_leaders_are_the_same_whether_few_or_many_and_however_cut(columns, spread, eps):
    X, options = swelling(columns, spread), {"eps": eps, "min_weight": 3, "window": 700}
    X = X[:2400] if columns > 2 else X
    model, plain, counts = LeaDenStream(**options), PlainStream(**options), []
    for rows in np.split(X, range(97, len(X), 97)):
        model = pickle.loads(pickle.dumps(model.learn(rows))) if len(counts) % 3 else model.learn(rows)
        counts.append(len(set(model.leaders_.micro)))
    assert max(counts) > 550
    assert counts[-1] < 100
    assert np.array_equal(facts(model), facts(LeaDenStream(**options).learn(X)))
    for row in X[:1700]:
        plain.learn(row)
    np.testing.assert_allclose(facts(LeaDenStream(**options).learn(X[:1700])), plain.leaders(), atol=1e-7)


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("others", [0, 600])
@pytest.mark.parametrize("cut", [1, 7, 1000])
def test_a_row_midway_between_two_leaders_joins_the_older_after_any_cut(metric, others, cut):
    """The older moves from -1 to -0.5, which makes it as near to 0.25 as the newer, at 1."""
    line = [*(10 + 3 * np.arange(others)), -1, 1, 0, 0.25]
    X, model = np.column_stack([line, np.zeros(len(line))]), LeaDenStream(1, 2, window=10_000, metric=metric)
    for rows in np.split(X, range(cut, len(X), cut)):
        model.learn(rows)
    leaders = model.leaders_
    assert leaders.weight[leaders.micro == others].sum() == 3
    assert leaders.weight[leaders.micro == others + 1].sum() == 1


@pytest.mark.parametrize("columns", [2, 3])
def test_a_track_keeps_the_same_leaders_as_the_paper(columns):
    X = np.cumsum(np.random.default_rng(0).normal(0.1, 0.4, (500, columns)), axis=0)
    plain = PlainStream(1, 3, 200.5)
    for row in X:
        plain.learn(row)
    np.testing.assert_allclose(facts(LeaDenStream(1, 3, 200.5).learn(X)), plain.leaders(), atol=1e-7)


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" in os.environ, reason="this is that run")
def test_the_stream_kernels_stay_in_bounds():
    command = [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", "-k", "cut", __file__]
    subprocess.run(command, env=os.environ | {"NUMBA_BOUNDSCHECK": "1"}, check=True)
