"""Streams that clusterers are known to get wrong."""

from datetime import datetime

import numpy as np
import pytest
from reference import same_partition

import densetide.river
from densetide import LeaDenStream, load
from densetide.datasets import drifting_gaussians, drifting_shapes
from densetide.evaluation import predict_then_learn, score_labels


@pytest.fixture
def random():
    return np.random.default_rng(0)


def blob(random, place, rows=500):
    return random.normal(place, 0.3, (rows, 2))


def two_blobs(random):
    return random.permutation(np.vstack([blob(random, 0), blob(random, 10)]))


@pytest.mark.parametrize("density", ["neighborhood", "leader"])
def test_a_long_noisy_line_is_one_cluster(random, density):
    X = np.column_stack([random.uniform(0, 100, 20_000), random.normal(0, 0.2, 20_000)])
    assert LeaDenStream(1, 5, density=density).fit(X).n_clusters_ == 1


@pytest.mark.parametrize(("columns", "inside", "outside"), [(2, 1.49, 1.51), (400, 1.16, 1.17)])
def test_a_cluster_reaches_less_far_with_many_columns(columns, inside, outside):
    model = LeaDenStream(1, 3).fit(np.zeros((5, columns)))
    asked = np.outer([inside, outside], np.eye(columns)[0])
    assert model.predict(asked).tolist() == [0, -1]
    assert (model.score_samples(asked) < -1).tolist() == [False, True]


def test_concentric_rings_are_told_apart(random):
    places = np.exp(2j * np.pi * random.random(8000)) * (
        random.choice([2, 5], 8000) + random.normal(0, 0.1, 8000)
    )
    model = LeaDenStream(0.5, 5).fit(np.column_stack([places.real, places.imag]))
    assert model.n_clusters_ == 2
    assert same_partition(model.predict([[2, 0], [0, -2], [5, 0], [0, 5], [0, 0]]), [0, 0, 1, 1, -1])


@pytest.mark.parametrize("metric", ["euclidean", "mahalanobis"])
def test_a_shift_of_a_billion_changes_nothing(random, metric):
    X = two_blobs(random)
    near, far = (LeaDenStream(0.7, 5, metric=metric).fit(X + shift) for shift in (0, 1e9))
    assert near.n_clusters_ == 2
    assert same_partition(near.labels_, far.labels_)
    np.testing.assert_allclose(near.leaders_.radius, far.leaders_.radius, atol=1e-4)


def test_three_isolated_rows_are_no_cluster():
    model = LeaDenStream(1, 3).fit([[0], [10], [20]])
    assert (model.n_clusters_, model.labels_.tolist()) == (0, [-1, -1, -1])


def test_weight_halves_each_half_life():
    model = LeaDenStream(1, 3, half_life=10).learn(np.zeros((8, 1)), times=0).learn([[0]], [0], times=[30])
    assert model.leaders_.weight.sum() == pytest.approx(1)


def test_dates_and_a_half_life_with_a_unit():
    model = LeaDenStream(1, 3, half_life="15min").learn([[0]], [8], [datetime(2020, 1, 1, 12)])
    model.learn([[50]], times=np.array(["2020-01-01T12:30"], "datetime64[m]"))
    assert model.leaders_.weight.tolist() == pytest.approx([2, 1])
    with pytest.raises(ValueError, match="earlier rows had dates"):
        model.learn([[0]])
    with pytest.raises(ValueError, match="half_life needs a unit"):
        LeaDenStream(1, 3).learn([[0]], times=[datetime(2020, 1, 1)])


def test_a_window_counts_its_rows_to_within_one_pane(random):
    model = LeaDenStream(1, 5, window=1000).learn(blob(random, 0, 1000))
    for _ in range(27):
        assert 900 < model.learn(blob(random, 10, 37)).leaders_.weight.sum() <= 1000
    assert model.predict([[0, 0]]).tolist() == [-1]


def test_clusters_die_last_and_are_born(random):
    model = LeaDenStream(1, 5, half_life=500).fit(two_blobs(random))
    a, b = model.predict([[0, 0], [10, 10]])
    model.partial_fit(blob(random, 10, 25_000))
    assert [event[:2] for event in model.events_] == [("died", a)]
    assert set(model.labels_) <= {b, -1}
    assert [event[:2] for event in model.learn(blob(random, 0)).events_] == [("born", 2)]
    assert model.clusters_.id.tolist() == [b, 2]


def test_a_moving_blob_keeps_one_id(random):
    model = LeaDenStream(1, 5, half_life=200)
    for X in np.split(blob(random, 0, 20_000) + np.linspace(0, 40, 20_000)[:, None], 10):
        assert set(model.partial_fit(X).labels_) <= {0, -1}
        assert model.leaders_.weight.sum() <= 1 / (1 - 2 ** (-1 / 200))
    assert model.clusters_.id.tolist() == [0]


@pytest.mark.parametrize("memory", [{"half_life": 10}, {"window": 10}])
def test_a_huge_gap_leaves_an_empty_model_that_learns_on(random, memory):
    model = LeaDenStream(1, 5, **memory).fit(blob(random, 0), times=0).learn([[5, 5]], [0], [1e12])
    assert (len(model.leaders_), model.n_clusters_, model.score_samples([[0, 0]]).tolist()) == (0, 0, [-1.5])
    assert model.partial_fit(blob(random, 0), times=1e12).clusters_.id.tolist() == [1]
    assert model.learn([[9, 9]], times=[0]).leaders_.weight.sum() == pytest.approx(
        500
    )  # far too late to count


def test_a_far_row_is_noise_with_the_lowest_score(random):
    X = np.vstack([two_blobs(random), [[4, 4], [500, -500]]])
    model = LeaDenStream(1, 5).fit(X)
    assert model.labels_[-2:].tolist() == [-1, -1]
    assert np.argsort(model.score_samples(X))[:2].tolist() == [1001, 1000]


def test_results_are_fresh_without_a_predict(random):
    assert LeaDenStream(1, 5).learn(two_blobs(random)).n_clusters_ == 2


def test_noise_does_not_make_the_summary_grow(random):
    model, sizes = LeaDenStream(0.001, 5, half_life=2000), []
    for _ in range(10):
        sizes.append(len(model.learn(random.random((100_000, 2)))._engine.memory.leaders.minis))
        assert len(model.leaders_) <= 4200
    assert max(sizes) < 10_000


def test_max_leaders_drops_the_lightest_and_says_so_once(random):
    model = LeaDenStream(1, 5, max_leaders=100).learn(blob(random, 0))
    with pytest.warns(UserWarning, match="max_leaders") as said:
        for _ in range(3):
            assert len(model.learn(random.uniform(10, 1000, (500, 2))).leaders_) <= 100
    assert (len(said), model.n_clusters_) == (1, 1)


def test_three_tight_groups_of_embeddings(random):
    truth = random.integers(0, 3, 600)
    X = random.normal(size=(3, 1536))[truth] + random.normal(0, 0.2, (600, 1536))
    assert same_partition(LeaDenStream(0.1, 5, metric="cosine").fit_predict(X), truth)


def test_mahalanobis_separates_what_one_long_column_would_swamp(random):
    truth = random.integers(0, 2, 6000)
    X = np.column_stack(
        [random.uniform(0, 1e4, 6000), truth * 0.01 + random.normal(0, 1e-4, 6000), np.ones(6000)]
    )
    for covariance in (None, np.diag([1e7, 2.5e-5, 1])):
        model = LeaDenStream(0.4, 5, metric="mahalanobis", covariance=covariance).fit(X)
        assert same_partition(model.labels_, truth)
    assert LeaDenStream(1, 1, metric="mahalanobis").fit([[3, 4]]).leaders_.centre.tolist() == [[3, 4]]


def test_mahalanobis_gives_a_row_to_the_leader_that_is_stretched_toward_it():
    X = [[0, 0.42], [0, -0.05]] * 40 + [[0.62, 0.55]] * 40 + [[0.25, 0.55]]
    plain = LeaDenStream(1, 5, 1e9).fit(X).leaders_.weight
    own = LeaDenStream(1, 5, 1e9, metric="mahalanobis", covariance=np.eye(2)).fit(X).leaders_.weight
    assert (plain.round().tolist(), own.round().tolist()) == ([80, 41], [81, 40])


def test_a_bad_row_changes_nothing(random):
    model = LeaDenStream(1, 5).fit(blob(random, 0))
    before = model.leaders_.weight
    with pytest.raises(ValueError, match="row 1: column 0 is NaN"):
        model.learn([[0, 0], [np.nan, 0]])
    with pytest.raises(ValueError, match="row 0: the weight"):
        model.partial_fit([[0, 0]], sample_weight=[-1])
    assert np.array_equal(model.leaders_.weight, before)


def test_ids_and_events_survive_a_save(random, tmp_path):
    model = LeaDenStream(1, 5, half_life=100).fit(blob(random, 0)).partial_fit(blob(random, 10, 2000))
    model.save(tmp_path / "state")
    again = load(tmp_path / "state")
    assert (again.events_, again.clusters_.id.tolist()) == (model.events_, [1])
    assert again.get_params() == model.get_params()


@pytest.mark.parametrize(("generate", "eps"), [(drifting_shapes, 0.3), (drifting_gaussians, 4.5)])
def test_generated_streams_are_seeded_and_clustered_well(generate, eps):
    X, truth = generate(20_000, seed=3)
    assert np.array_equal(X, generate(20_000, seed=3).X)
    scores = predict_then_learn(LeaDenStream(eps, 10, half_life=1000), X, truth)
    assert len(scores) == 19
    assert scores.ari.mean() > 0.95


def test_purity_rewards_shattering_and_ari_does_not():
    assert score_labels(np.array([0, 0, 1, 1, -1]), np.arange(5)) == {"ari": 0, "purity": 1, "clusters": 4}


class TestRiverAdapter:
    def test_before_any_learning_all_is_noise(self):
        assert densetide.river.LeaDenStream().predict_one({"x": 1}) == -1

    @pytest.mark.parametrize(
        ("row", "extra", "message"),
        [
            ({"x": 1}, {}, "lacks the feature 'y'"),
            ({"x": 1, "y": "a"}, {}, "'y' is not a number"),
            ({"x": 1, "y": np.nan}, {}, "column 'y' is NaN"),
            ({"x": 1, "y": 1}, {"w": -1}, "weight"),
            ({"x": 1, "y": 1}, {"t": 5}, "earlier rows had no times"),
        ],
    )
    def test_a_bad_row_raises_at_once_and_changes_nothing(self, row, extra, message):
        model = densetide.river.LeaDenStream(1, 2, half_life=1e12)
        for _ in range(3):
            model.learn_one({"x": 0, "y": 0})
        with pytest.raises((ValueError, TypeError), match=message):
            model.learn_one(row, **extra)
        assert model.model.leaders_.weight.sum() == pytest.approx(3)

    def test_rows_one_by_one_equal_a_batch(self, random):
        X, weights, times = two_blobs(random), random.random(1000), np.arange(1000) / 7
        model = densetide.river.LeaDenStream(1, 5, half_life=50)
        for (x, y), weight, time in zip(X, weights, times, strict=True):
            model.predict_one({"x": x, "y": y})
            model.learn_one({"y": y, "x": x}, t=time, w=weight)
        batch = LeaDenStream(1, 5, half_life=50).learn(X, weights, times)
        assert np.array_equal(model.model.leaders_.centre, batch.leaders_.centre)
        assert model.n_clusters == 2

    def test_a_prediction_sees_a_new_cluster_and_a_jump_in_time(self):
        model = densetide.river.LeaDenStream(1, 3, half_life=100)
        for place in (0, 10):
            for _ in range(4):
                model.learn_one({"x": place}, t=0)
            assert model.predict_one({"x": place}) == place // 10
        for _ in range(3):
            model.learn_one({"x": 99}, t=10**6)
        assert model.predict_one({"x": 0}) == -1

    @pytest.mark.parametrize("timed", [False, True])
    def test_a_long_running_model_sees_a_new_cluster_at_once(self, random, timed):
        model, clock = densetide.river.LeaDenStream(1, 5), iter(range(10**6))
        for x, y in blob(random, 0, 5000):
            model.learn_one({"x": x, "y": y}, t=next(clock) if timed else None)
        seen = []
        for _ in range(8):
            seen.append(model.predict_one({"x": 9, "y": 9}))
            model.learn_one({"x": 9, "y": 9}, t=next(clock) if timed else None)
        assert seen == [-1] * 6 + [1] * 2  # five rows have faded to just under 5

    def test_answers_lag_by_a_bounded_number_of_rows_and_not_when_asked_again(self, random):
        X = drifting_shapes(6000).X
        model, batch, agreed = densetide.river.LeaDenStream(0.3, 6, 1000), LeaDenStream(0.3, 6, 1000), []
        for at, row in enumerate(map(dict, map(enumerate, X))):
            label = model.predict_one(row)
            assert at - model._model._engine.memory.rows <= 100 if at else label == -1
            if at % 250 == 249:
                batch.learn(X[at - 249 - (at > 249) : at])
                agreed.append((label < 0) == (batch.predict(X[at : at + 1])[0] < 0))
                assert model.score_one(row) == -batch.score_samples(X[at : at + 1])[0]
            model.learn_one(row)
        assert np.mean(agreed) > 0.9
