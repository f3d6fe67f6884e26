import numpy as np
import pandas as pd
import pytest
from sklearn.datasets import make_circles, make_moons
from sklearn.metrics import adjusted_rand_score

from densetide import IncrementalDBSCAN, suggest_parameters
from densetide.core.metrics import METRICS
from densetide.tuning import suggestion


def groups(rows=600, columns=2, count=3, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(0, count, rows)
    return 10 + 15 * np.eye(count, columns)[truth] + random.normal(size=(rows, columns)), truth


def clustered(X, metric="euclidean", sample_weight=None, **options):
    found = suggest_parameters(X, metric, sample_weight=sample_weight, **options)
    return IncrementalDBSCAN(found.eps, found.min_samples, metric).fit(X, sample_weight=sample_weight)


def agreement(X, truth, *arguments, **options):
    return adjusted_rand_score(truth, clustered(X, *arguments, **options).labels_)


@pytest.mark.parametrize(
    "shapes",
    [make_moons(800, noise=0.06, random_state=3), make_circles(800, noise=0.04, factor=0.5, random_state=3)],
)
def test_finds_curved_clusters(shapes):
    assert agreement(*shapes) > 0.95


@pytest.mark.parametrize("metric", METRICS)
def test_every_metric(metric):
    assert agreement(*groups(columns=3 if metric == "cosine" else 2), metric) > 0.95


@pytest.mark.parametrize(("scale", "shift"), [(1e-100, 0), (1e-3, 0), (1e100, 0), (1, 1e9)])
def test_any_scale(scale, shift):
    X, truth = groups()
    assert agreement(X * scale + shift, truth) > 0.95


def test_many_columns():
    assert agreement(*groups(400, 100)) > 0.95


@pytest.mark.parametrize("columns", [12, 100])
def test_many_columns_of_noise_are_one_cluster(columns):
    assert clustered(np.random.default_rng(0).random((800, columns))).n_clusters_ == 1


def test_loose_topics_among_scattered_embeddings():
    random, topic = np.random.default_rng(0), np.arange(900) % 30
    closeness = random.uniform(0, 1, (900, 1)) * np.linspace(0.5, 1.1, 30)[topic, None]
    X = closeness * random.normal(size=(30, 48))[topic] + random.normal(size=(900, 48))
    labels = clustered(X, "cosine").labels_
    assert labels.max() >= 8 and np.bincount(labels[labels >= 0]).max() < 300


def test_far_outliers_do_not_make_one_giant_cluster():
    X, truth = groups()
    X[:6] = 1e7 * np.random.default_rng(0).normal(size=(6, 2))
    assert agreement(X, truth) > 0.95


def test_repeated_and_rounded_rows():
    X, truth = groups(300)
    assert agreement(X.repeat(40, axis=0), truth.repeat(40)) > 0.95
    X, truth = groups(20_000)
    assert agreement(X.round(), truth) > 0.95


def test_a_few_piles_are_a_cluster_each():
    assert clustered(np.repeat([[0.0, 0], [0, 5], [9, 9]], 100, axis=0)).n_clusters_ == 3


@pytest.mark.parametrize("metric", METRICS)
@pytest.mark.parametrize("rows", [1, 2, 50])
def test_equal_rows(rows, metric):
    assert clustered(np.ones((rows, 2)), metric).n_clusters_ == (rows > 1)


@pytest.mark.parametrize("kind", ["random", "standard_normal"])
def test_rows_without_structure_are_one_cluster(kind):
    model = clustered(getattr(np.random.default_rng(0), kind)((2000, 2)))
    assert model.n_clusters_ == 1 and (model.labels_ < 0).mean() < 0.05


@pytest.mark.parametrize("weight", [0.1, 1000])
def test_weights(weight):
    X, truth = groups()
    assert agreement(X, truth, sample_weight=weight * np.random.default_rng(1).integers(0, 4, len(X))) > 0.95


@pytest.mark.parametrize("min_samples", [None, 5, 300])
def test_a_sample_is_restated_for_all_rows(monkeypatch, min_samples):
    monkeypatch.setattr(suggestion, "affordable_rows", lambda columns: 600)
    X, truth = groups(30_000)
    found = suggest_parameters(X, min_samples=min_samples)
    assert (found.rows, found.sampled) == (30_000, 600)
    assert min_samples in (None, found.min_samples)
    assert adjusted_rand_score(truth, IncrementalDBSCAN(found.eps, found.min_samples).fit(X).labels_) > 0.95


def test_the_evidence_is_what_dbscan_gives():
    X, _ = make_moons(500, noise=0.1, random_state=0)
    found = suggest_parameters(pd.DataFrame(X, columns=["a", "b"]))
    assert next(iter(found.alternatives))[:2] == (found.eps, found.min_samples)
    assert len(found.evidence.to_pandas()) > len(found.alternatives) > 1
    for row in found.alternatives:
        model = IncrementalDBSCAN(row.eps, row.min_samples).fit(X)
        assert (model.n_clusters_, round((model.labels_ < 0).mean(), 3)) == (row.clusters, row.noise)
    assert f"eps={found.eps}" in repr(found) and "<table>" in found._repr_html_()


def test_order_and_threads_do_not_matter():
    X, _ = groups()
    assert repr(suggest_parameters(X, n_jobs=1)) == repr(suggest_parameters(X[::-1], n_jobs=2))


@pytest.mark.parametrize(
    ("X", "options", "message"),
    [
        ([], {}, "without a row"),
        ([[1, 2]], {"sample_weight": [0]}, "weight above 0"),
        ([[1, 2], [3, np.nan]], {}, "row 1.*column 1"),
        ([[1, 2]], {"min_samples": 0}, "min_samples"),
        ([[1, 2]], {"metric": "mahalanobis"}, "metric must be"),
        ([[120, 2]], {"metric": "haversine"}, "swapped"),
    ],
)
def test_bad_input(X, options, message):
    with pytest.raises(ValueError, match=message):
        suggest_parameters(X, **options)


def test_an_earthquake_catalogue_falls_into_regions(data):
    places = pd.read_csv(data / "quakes" / "usgs_all_month_a.csv.gz")[["latitude", "longitude"]]
    best = next(iter(suggest_parameters(places, "haversine").alternatives))
    assert best.eps.endswith("km") and best.clusters >= 10 and best.largest < 0.5 and best.noise < 0.3
