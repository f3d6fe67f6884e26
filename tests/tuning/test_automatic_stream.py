import warnings

import numpy as np
import pytest
from sklearn.metrics import adjusted_rand_score

from densetide import LeaDenStream, load
from densetide.stream.warmup import LAST_MILESTONE

pytestmark = pytest.mark.filterwarnings("error")


def two_blobs(rows=5000, seed=0):
    random = np.random.default_rng(seed)
    truth = random.integers(0, 2, rows)
    return random.normal(size=(rows, 2)) + 14 * truth[:, None], truth


def assert_finds(model, X, truth):
    assert model.n_clusters_ == len(set(truth))
    assert adjusted_rand_score(truth, model.predict(X)) > 0.9


@pytest.mark.parametrize("rows", [40, 300, 20_000])
@pytest.mark.parametrize(("scale", "shift"), [(0.001, 0), (1000, 0), (1, 1e9)])
def test_two_blobs_at_any_scale(rows, scale, shift):
    X, truth = two_blobs(rows)
    X = X * scale + shift
    assert_finds(LeaDenStream().learn(X), X, truth)


@pytest.mark.parametrize(
    "settings",
    [
        {"eps": 0.8},
        {"min_weight": 10},
        {"half_life": 100},
        {"window": 200},
        {"density": "leader"},
        {"density": "leader", "eps": 1.5},
        {"density": "leader", "min_weight": 5},
        {"metric": "mahalanobis"},
        {"metric": "haversine"},
        {"metric": "manhattan", "scale": "standard"},
    ],
    ids=str,
)
def test_whatever_is_left_open_is_chosen(settings):
    X, truth = two_blobs()
    model = LeaDenStream(**settings).learn(X)
    assert_finds(model, X[-200:], truth[-200:])
    for name in {"eps", "min_weight"} & settings.keys():
        assert getattr(model, f"{name}_") == settings[name]


@pytest.mark.parametrize("weight", [1e-6, 1e6])
def test_weights_and_times(weight):
    X, truth = two_blobs()
    weights = weight * np.random.default_rng(1).integers(0, 3, len(X))
    times = np.datetime64("2020-01-01") + np.arange(len(X)).astype("timedelta64[s]")
    assert_finds(LeaDenStream(half_life="10min").learn(X, weights, times), X, truth)


def test_a_line_is_one_cluster_and_two_rings_are_two():
    random = np.random.default_rng(0)
    line = np.column_stack([100 * random.random(6000), random.normal(0, 0.3, 6000)])
    assert LeaDenStream().learn(line).n_clusters_ == 1
    truth = random.integers(0, 2, 6000)
    ring = (1 + truth) * np.exp(2j * np.pi * random.random(6000))
    X = np.column_stack([ring.real, ring.imag]) + random.normal(0, 0.05, (6000, 2))
    assert_finds(LeaDenStream().learn(X), X, truth)


def test_three_tight_groups_in_1536_columns():
    random = np.random.default_rng(0)
    truth = random.integers(0, 3, 150)
    X = random.normal(size=(3, 1536))[truth] + random.normal(0, 0.05, (150, 1536))
    assert_finds(LeaDenStream(metric="cosine").learn(X), X, truth)


def test_a_far_row_is_noise_and_scores_lowest():
    X = np.vstack([two_blobs(1000)[0], [[1e6, 1e6]]])
    model = LeaDenStream().fit(X)
    assert model.labels_[-1] == -1 and model.score_samples(X).argmin() == 1000 and model.n_clusters_ == 2


def test_it_answers_from_the_first_row():
    model = LeaDenStream()
    assert model.partial_fit([[1.0, 2.0]]).labels_.tolist() == [-1]
    assert model.partial_fit([[1.0, 2.0]] * 9).labels_.tolist() == [0] * 9
    assert LeaDenStream().learn([[1.0], [2.0]], sample_weight=0).n_clusters_ == 0


def test_ids_last_through_the_warm_up():
    X, _ = two_blobs()
    model = LeaDenStream().fit(X[:200])
    before = model.predict([[0, 0], [14, 14]]).tolist()
    for start in range(200, len(X), 600):
        assert model.partial_fit(X[start : start + 600]).predict([[0, 0], [14, 14]]).tolist() == before


def test_min_weight_follows_the_weight_held():
    X, _ = two_blobs(40_000)
    model = LeaDenStream().learn(X[:5000])
    eps, per_weight = model.eps_, model.min_weight_ / model.leaders_.weight.sum()
    model.learn(X[5000:])
    assert model.eps_ == eps
    assert model.min_weight_ / model.leaders_.weight.sum() == pytest.approx(per_weight)


@pytest.mark.parametrize("rows", [700, LAST_MILESTONE + 300])
@pytest.mark.parametrize("settings", [{}, {"window": 500, "scale": "minmax"}, {"density": "leader"}], ids=str)
def test_the_summary_does_not_depend_on_cuts_reads_or_saves(tmp_path, rows, settings):
    (X, _), random = two_blobs(rows), np.random.default_rng(2)
    weights, times = random.random(rows), np.cumsum(random.random(rows))
    whole, cut = LeaDenStream(**settings).learn(X, weights, times), LeaDenStream(**settings)
    for turn, part in enumerate(np.split(np.arange(rows), [1, 2, 3, 50, 51, 52, 641, 650, 660, rows - 20])):
        piece = X[part]
        (cut.learn if turn % 3 else cut.partial_fit)(piece, sample_weight=weights[part], times=times[part])
        piece[:] = 0  # the caller's array is the caller's
        if turn % 2:
            cut.save(tmp_path / "state")
            cut = load(tmp_path / "state")
    assert (cut.eps_, cut.min_weight_) == (whole.eps_, whole.min_weight_)
    for name in whole.leaders_.columns.keys() - {"cluster"}:
        assert np.array_equal(cut.leaders_[name], whole.leaders_[name]), name


@pytest.mark.parametrize(("scale", "remedy"), [(100, "larger"), (0.001, "smaller")])
def test_it_warns_once_when_the_stream_outgrows_the_choice(tmp_path, scale, remedy):
    X, _ = two_blobs()
    model = LeaDenStream(half_life=500).fit(X)
    with warnings.catch_warnings(record=True) as caught:
        warnings.simplefilter("always")
        model.partial_fit(X * scale).save(tmp_path / "state")
        load(tmp_path / "state").partial_fit(X * scale)
    assert len(caught) == 1
    assert "outgrown" in str(caught[0].message) and remedy in str(caught[0].message)
