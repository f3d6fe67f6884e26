"""``valley`` and ``label_all``: clusters that touch, and a label for every row."""

import numpy as np
import pytest
import reference
from hypothesis import given, settings
from hypothesis import strategies as st
from sklearn.metrics import adjusted_rand_score
from stream_reference import hills

import densetide.river
from densetide import LeaDenStream, load


def two_hills(rows, gap=4.5, seed=0):
    random = np.random.default_rng(seed)
    side = random.integers(0, 2, rows)
    return random.normal(size=(rows, 2)) + side[:, None] * [gap, 0], side


@settings(max_examples=40)
@given(
    seed=st.integers(0, 2**32),
    columns=st.sampled_from([1, 2, 3, 9]),
    metric=st.sampled_from(["euclidean", "manhattan", "chebyshev"]),
    valley=st.sampled_from([0.02, 0.2, 0.6]),
    label_all=st.booleans(),
)
def test_valleys_cut_where_the_plain_reference_does(seed, columns, metric, valley, label_all):
    random = np.random.default_rng(seed)
    X = random.normal(size=(900, columns)) / np.arange(1, columns + 1) ** 2
    X[:, 0] += 3.5 * random.integers(0, 4, len(X))
    model = LeaDenStream(0.6, 6.1, 500, metric=metric, valley=valley, label_all=label_all).learn(X)
    leaders = model.leaders_
    lengths, dense = reference.distances(leaders.centre, leaders.centre, metric), leaders.is_dense
    assert np.array_equal(dense, (lengths <= 0.6) @ leaders.weight >= 6.1)
    assert reference.same_partition(
        leaders.cluster[dense], hills(lengths, leaders.weight, dense, 0.66, valley)
    )

    def nearest(points, reach):
        lengths = reference.distances(points, leaders.centre[dense], metric)
        return np.where(lengths.min(axis=1) <= reach, leaders.cluster[dense][lengths.argmin(axis=1)], -1)

    assert np.array_equal(leaders.cluster, nearest(leaders.centre, 0.6))
    reach = np.inf if label_all else 0.6 * np.sqrt(1.25 + min(1, 2 / np.sqrt(columns)))
    assert np.array_equal(model.predict(1.1 * X), nearest(1.1 * X, reach))


def test_two_blobs_that_touch_are_one_cluster_until_a_valley_is_asked_for():
    X, side = two_hills(5000)
    assert LeaDenStream(0.8, 10).fit(X).n_clusters_ == 1
    model = LeaDenStream(0.8, 10, valley=0.5).fit(X)
    assert model.n_clusters_ == 2
    assert adjusted_rand_score(side, model.labels_) > 0.9


def test_a_valley_leaves_an_even_line_whole():
    random = np.random.default_rng(0)
    X = np.column_stack([random.uniform(0, 30, 8000), random.normal(0, 0.2, 8000)])
    assert LeaDenStream(0.8, 10, valley=0.5).fit(X).n_clusters_ == 1


def test_parted_clusters_keep_their_ids_and_merge_when_the_valley_fills():
    model, kinds = LeaDenStream(0.8, 10, 2000, valley=0.5).fit(two_hills(3000)[0]), []
    ids = model.predict([[0, 0], [4.5, 0]]).tolist()
    for seed in range(1, 10):
        assert model.partial_fit(two_hills(1000, seed=seed)[0]).predict([[0, 0], [4.5, 0]]).tolist() == ids
    for gap in np.linspace(4.5, 1, 15):
        kinds += [event.kind for event in model.partial_fit(two_hills(2000, gap)[0]).events_]
    assert sorted(ids) == [0, 1] and kinds == ["merged"]


def test_label_all_leaves_no_noise_and_changes_no_score():
    X, far = two_hills(3000, gap=12)[0], [[-40, 0], [60, 5]]
    plain, model = (LeaDenStream(0.8, 10, label_all=every).fit(X) for every in (False, True))
    assert (plain.labels_ == -1).any() and (model.labels_ >= 0).all()
    assert np.array_equal(model.predict(far), plain.predict([[0, 0], [12, 0]]))
    assert np.array_equal(model.score_samples(X), plain.score_samples(X))


@pytest.mark.parametrize("rows", [[], [[0.0, 0.0]], [[0.0, 0.0], [9.0, 9.0]]])
def test_with_no_cluster_yet_every_row_is_noise(rows):
    model = LeaDenStream(1, 5, valley=0.5, label_all=True).learn(rows)
    assert model.n_clusters_ == 0 and model.predict([[0, 0]]).tolist() == [-1]


def test_both_last_through_a_save_and_reach_the_river_adapter(tmp_path):
    X, asked = two_hills(3000)[0], [[-30, 0], [30, 0]]
    LeaDenStream(0.8, 10, valley=0.5, label_all=True).learn(X).save(tmp_path / "state")
    adapter = densetide.river.LeaDenStream(0.8, 10, valley=0.5, label_all=True)
    for row in X.tolist():
        adapter.learn_one(dict(enumerate(row)))
    labels = load(tmp_path / "state").predict(asked).tolist()
    assert sorted(labels) == [0, 1]
    assert [adapter.predict_one(dict(enumerate(row))) for row in asked] == labels


def test_a_valley_works_with_automatic_parameters():
    X, side = two_hills(8000, gap=5)
    assert adjusted_rand_score(side, LeaDenStream(valley=0.5, label_all=True).fit(X).labels_) > 0.9


@pytest.mark.parametrize(
    "options, message",
    [
        ({"valley": 0}, "valley must be a share"),
        ({"valley": 1}, "valley must be a share"),
        ({"valley": "deep"}, "valley must be a share"),
        ({"valley": float("nan")}, "valley must be a share"),
        ({"valley": 0.5, "density": "leader"}, "only for density"),
        ({"label_all": "no"}, "True or False"),
    ],
)
def test_bad_options_are_named(options, message):
    with pytest.raises(ValueError, match=message):
        LeaDenStream(**options).fit([[0, 0]])
