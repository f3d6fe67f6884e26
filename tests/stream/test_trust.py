"""One odd row, or one way of calling, must not spoil a stream."""

import pickle
from datetime import datetime, timedelta
from itertools import combinations_with_replacement

import numpy as np
import pytest

import densetide.river
from densetide import LeaDenStream, load

RANDOM = np.random.default_rng(0)
X = RANDOM.normal(0, 0.2, (600, 2)) + 5 * RANDOM.integers(0, 2, (600, 1))
TIMES = np.datetime64("2024-01-01T00") + np.arange(600).astype("timedelta64[h]")
TYPO = np.datetime64("2042-01-01T00")
MODELS = [{"eps": 1, "min_weight": 5, "half_life": "5d"}, {"eps": 1, "min_weight": 5, "window": "9d"}]
MODELS.append({"half_life": "5d"})


def summary(model):
    return np.column_stack([model.leaders_.weight, model.leaders_.centre]).tolist()


@pytest.mark.parametrize("settings", MODELS, ids=str)
@pytest.mark.parametrize("at", [0, 1, 300, 599])
@pytest.mark.parametrize("size", [1, 7, 1000])
def test_a_mistyped_year_changes_no_other_row(settings, at, size, tmp_path):
    rows, times = np.insert(X, at, 50, axis=0), np.insert(TIMES, at, TYPO)
    model = LeaDenStream(**settings)
    with pytest.warns(UserWarning, match="the time 2042-01-01 is in the far future"):
        for start in range(0, len(rows), size):
            model.learn(rows[start : start + size], times=times[start : start + size])
            if abs(start - at) < 2:
                model.save(tmp_path / "state")
                model = load(tmp_path / "state")
    assert summary(model) == summary(LeaDenStream(**settings).learn(X, times=TIMES))


@pytest.mark.parametrize("settings", MODELS, ids=str)
@pytest.mark.parametrize("years", [(2042, 2042), (2042, 2204), (2204, 2042)], ids=str)
@pytest.mark.parametrize("size", [1, 2, 100])
def test_two_mistyped_years_among_the_first_rows_change_no_other_row(settings, years, size):
    expected = summary(LeaDenStream(**settings).learn(X[:20], times=TIMES[:20]))
    for places in combinations_with_replacement(range(6), 2):
        rows = np.insert(X[:20], places, 50, axis=0)
        times = np.insert(TIMES[:20], places, [np.datetime64(f"{year}-01-01T00") for year in years])
        model = LeaDenStream(**settings)
        with pytest.warns(UserWarning, match="is in the far future"):
            for start in range(0, len(rows), size):
                model.learn(rows[start : start + size], times=times[start : start + size])
                model = pickle.loads(pickle.dumps(model)) if start == 2 else model
        assert summary(model) == expected, places


def test_fit_names_a_last_row_that_nothing_confirms():
    with pytest.warns(UserWarning, match="row 600: the time 2042-01-01 .* until more rows confirm"):
        LeaDenStream(**MODELS[0]).fit(np.vstack([X, [0, 0]]), times=np.append(TIMES, TYPO))


@pytest.mark.parametrize("kind", [datetime.fromisoformat, np.datetime64])
def test_the_river_adapter_refuses_a_placeholder_date_at_once_and_goes_on(kind):
    model = densetide.river.LeaDenStream(1, 2, "5d")
    model.learn_one({"x": 0}, t=kind("2024-01-01"))
    with pytest.raises(ValueError, match="placeholder"):
        model.learn_one({"x": 0}, t=kind("9999-12-31"))
    model.learn_one({"x": 0}, t=kind("2024-01-01"))
    assert model.model.leaders_.weight.tolist() == [2]


def test_a_row_that_is_set_aside_is_named_and_is_noise():
    with pytest.warns(UserWarning, match="row 300: the time 2042"):
        model = LeaDenStream(**MODELS[0]).fit(np.insert(X, 300, 0, axis=0), times=np.insert(TIMES, 300, TYPO))
    assert model.labels_[300] == -1
    assert np.array_equal(
        np.delete(model.labels_, 300), LeaDenStream(**MODELS[0]).fit_predict(X, times=TIMES)
    )


@pytest.mark.filterwarnings("error")
@pytest.mark.parametrize("size", [1, 5, 600])
def test_a_jump_that_later_rows_confirm_is_followed_and_loses_none_of_them(size):
    model, later = LeaDenStream(**MODELS[0]).learn(X, times=TIMES), TIMES + np.timedelta64(9000, "h")
    for start in range(0, 20, size):
        model.partial_fit(X[:20][start : start + size] + 100, times=later[:20][start : start + size])
    assert model.leaders_.weight.sum() == pytest.approx(sum(0.5 ** (np.arange(20) / 120)))
    assert model.predict([[0, 0], [5, 5]]).tolist() == [-1, -1]


def test_the_river_adapter_sets_a_mistyped_year_aside():
    model = densetide.river.LeaDenStream(**MODELS[0])
    with pytest.warns(UserWarning, match="2042"):
        for hour, (x, y) in enumerate(X):
            time = datetime(2042 if hour == 590 else 2024, 1, 1) + timedelta(hours=hour)
            model.learn_one({"x": x, "y": y}, t=time)
        assert model.n_clusters == 2


def test_an_id_that_a_saved_state_shows_lasts(tmp_path):
    writer = LeaDenStream(1, 5, half_life=100)
    writer.learn(np.zeros((1, 2))).learn(np.full((20, 2), 9.0)).save(tmp_path / "state")
    assert load(tmp_path / "state").predict([[9, 9], [0, 0]]).tolist() == [0, -1]
    writer.learn(np.zeros((20, 2))).save(tmp_path / "state")
    assert load(tmp_path / "state").predict([[9, 9], [0, 0]]).tolist() == [0, 1]


@pytest.mark.parametrize("density", ["neighborhood", "leader"])
def test_with_no_cluster_every_score_says_noise(density):
    rows = [[0], [50], [900]]
    assert (LeaDenStream(1, 5, density=density).fit(rows).score_samples(rows) < -1).all()
    assert densetide.river.LeaDenStream().score_one({"x": 0}) > 1


@pytest.mark.parametrize("scale", ["minmax", "standard"])
@pytest.mark.parametrize("step", [1e-4, 1e4])
def test_a_column_that_was_constant_takes_its_scale_from_later_rows(scale, step):
    random = np.random.default_rng(1)
    side, level = random.integers(0, 2, (2, 12_000))
    third = 7 + step * (level + random.normal(0, 0.01, 12_000)) * (np.arange(12_000) > 5000)
    rows = np.column_stack([side + random.normal(0, 0.01, 12_000), third])
    whole, cut = (LeaDenStream(0.1, 10, half_life=500, scale=scale) for _ in range(2))
    for piece in np.array_split(rows, 37):
        cut.learn(piece)
    assert summary(whole.learn(rows)) == summary(cut)
    labels = whole.predict(rows[-500:])
    assert len(set(zip(labels, side[-500:], level[-500:], strict=True))) == len(set(labels) - {-1}) == 4


def test_mahalanobis_refuses_more_columns_than_it_can_keep_a_covariance_for():
    with pytest.raises(ValueError, match="at most 4,096 columns"):
        LeaDenStream(metric="mahalanobis").fit(np.ones((2, 65_536)))
