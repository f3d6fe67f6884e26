"""scikit-learn's, river's and BERTopic's expectations."""

import numpy as np
import pytest
from river import checks, preprocessing
from sklearn.cluster import DBSCAN
from sklearn.pipeline import make_pipeline
from sklearn.preprocessing import StandardScaler
from sklearn.utils.estimator_checks import parametrize_with_checks

import densetide.river
from densetide import IncrementalDBSCAN, LeaDenStream
from densetide.datasets import blobs


@parametrize_with_checks([IncrementalDBSCAN(), LeaDenStream()])
def test_scikit_learn_checks(estimator, check):
    check(estimator)


@pytest.mark.parametrize("settings", [{}, {"eps": 1.0, "min_weight": 3}])
def test_river_checks(settings):
    checks.check_estimator(densetide.river.LeaDenStream(**settings))


def test_a_pipeline_numbers_clusters_as_scikit_learn_does():
    X = blobs(3000, 2).X
    ours, theirs = (
        make_pipeline(StandardScaler(), model(eps=0.05)).fit(X) for model in (IncrementalDBSCAN, DBSCAN)
    )
    cores = theirs[-1].core_sample_indices_
    assert np.array_equal(ours[-1].core_sample_indices_, cores)
    assert np.array_equal(ours.predict(X)[cores], theirs[-1].labels_[cores])


def test_a_river_pipeline():
    model = preprocessing.MinMaxScaler() | densetide.river.LeaDenStream(eps=0.1, min_weight=3)
    for step in range(200):
        model.learn_one({"x": step % 2 * 100 + step % 5})
    assert {model.predict_one({"x": 2}), model.predict_one({"x": 102})} == {0, 1}


@pytest.mark.parametrize("model", [IncrementalDBSCAN(1, 5, window=150), LeaDenStream(1, 5, half_life=20)])
def test_online_topic_modelling_sees_each_batch_labelled_with_ids_never_reused(model):
    random, seen = np.random.default_rng(0), []
    for place, size in ((0, 200), (50, 300), (0, 250)):
        assert model.partial_fit(random.normal(place, 0.1, (size, 5))) is model
        assert len(model.labels_) == size
        seen.append(model.labels_[-1])
    assert seen == [0, 1, 2]
