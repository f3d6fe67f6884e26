"""``IncrementalDBSCAN.retune``, against the plain reference."""

import numpy as np
import pytest
from reference import assert_ids_last, assert_is_dbscan, events
from sklearn.exceptions import NotFittedError
from test_faults import in_main_thread, interrupt_everywhere

from densetide import IncrementalDBSCAN, load

X = np.random.default_rng(0).random((900, 2)) * 24


def view(model):
    return list(model.assignments()), list(model.clusters_), model.get_params()


def retune_and_check(model, used, weights=None, **settings):
    """Row ``i`` is ``X[i]``. ``used`` gathers the cluster ids that there have been."""
    before = model.assignments()
    changes = model.retune(**settings)
    after = model.assignments()
    weights = None if weights is None else weights[after.ids]
    assert_is_dbscan(after.labels, after.is_core, X[after.ids], model.eps, model.min_samples, weights=weights)
    old, new = ({row.ids: row.labels for row in rows if row.is_core} for rows in (before, after))
    used |= set(old.values())
    assert_ids_last(old, new, used)
    assert {event[:3] for event in changes.events} == events(old, new)
    assert model.events_ == changes.events
    old, new = ({row.ids: row.labels for row in rows} for rows in (before, after))
    expected = {id: (old.get(id, -2), new.get(id, -2)) for id in old | new if old.get(id) != new.get(id)}
    assert dict(zip(changes.ids, zip(changes.before, changes.after, strict=True), strict=True)) == expected
    return changes


@pytest.mark.parametrize("weights", [None, np.arange(900) % 4 / 2])
def test_ids_changes_and_events_through_retunes_and_batches(weights):
    def weights_of(rows):
        return None if weights is None else weights[rows]

    model, used, kinds = (
        IncrementalDBSCAN(1, 5).fit(X[:600], sample_weight=weights_of(slice(600))),
        set(),
        set(),
    )
    steps = [{"eps": 1.2}, {"eps": 0.8}, {"min_samples": 3}, {"eps": 1.1, "min_samples": 7}, {"eps": 1}]
    for step, settings in enumerate(steps):
        kinds |= {event.kind for event in retune_and_check(model, used, weights, **settings).events}
        assert settings.items() <= model.get_params().items()
        used |= set(model.clusters_.id)
        rows = range(600 + 10 * step, 610 + 10 * step)
        model.update(X[rows], rows, delete=[step], sample_weight=weights_of(rows))
    assert kinds == {"born", "died", "merged", "split"}


def test_the_same_settings_change_nothing():
    model = IncrementalDBSCAN(1, 5).fit(X)
    before, changes = view(model), model.retune(eps=1)
    assert (len(changes), changes.events, view(model)) == (0, [], before)


def test_a_window_of_rows_is_added_narrowed_widened_and_removed():
    model, used = IncrementalDBSCAN(1.3, 4).fit(X[:500]), set()
    steps = [(400, 100, 150), (200, 200, 400), (260, 0, 400), (260, 0, 440), ("none", 0, 440)]
    for step, (window, expired, oldest) in enumerate(steps):
        assert retune_and_check(model, used, window=window).counts.expired == expired
        used |= set(model.clusters_.id)
        model.update(X[500 + 50 * step : 550 + 50 * step])
        assert model.assignments().ids.tolist() == list(range(oldest, 550 + 50 * step))
    assert model.window is None


def test_a_window_of_time_is_narrowed_widened_and_removed():
    times, used = np.datetime64("2024-01-01T00") + np.arange(900), set()
    model = IncrementalDBSCAN(1.3, 4, window="20d").fit(X[:600], times=times[:600])
    assert retune_and_check(model, used, window="10d").counts.expired == 240
    assert retune_and_check(model, used, window="11d").counts.expired == 0
    model.update(X[600:650], times=times[600:650])
    assert model.assignments().ids.tolist() == list(range(650 - 264, 650))
    retune_and_check(model, used, window="none")
    model.update(X[650:])
    assert model.assignments().ids.tolist() == list(range(650 - 264, 900))


@pytest.mark.parametrize("window", ["none", 1e7])
def test_a_row_dated_far_ahead_comes_in_when_the_window_allows_it(window):
    with pytest.warns(UserWarning, match="far future"):
        model = IncrementalDBSCAN(1.3, 4, window=1000).fit(X[:300], times=[*range(299), 1e6])
    assert retune_and_check(model, set(), window=window).counts.inserted == 1
    assert len(model.assignments()) == 300


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({}, "give a setting"),
        ({"eps": 0}, "eps"),
        ({"eps": np.nan}, "eps"),
        ({"eps": "5km"}, "haversine"),
        ({"eps": 2, "min_samples": 0}, "min_samples"),
        ({"min_samples": 2.5}, "min_samples"),
        ({"eps": 2, "window": -1}, "window"),
        ({"eps": 2, "window": "30d"}, "no times"),
        ({"window": "soon"}, "window"),
    ],
)
def test_a_bad_value_changes_nothing(settings, message):
    model = IncrementalDBSCAN(1, 5).fit(X)
    before = view(model)
    with pytest.raises(ValueError, match=message):
        model.retune(**settings)
    assert view(model) == before
    assert model.update(X[:1]).counts.inserted == 1


def test_a_model_with_no_rows():
    with pytest.raises(NotFittedError):
        IncrementalDBSCAN().retune(eps=1)
    model = IncrementalDBSCAN(1, 5).fit(X[:5])
    model.update(delete=range(5))
    assert len(model.retune(eps=2, window=100)) == 0
    model.update(X[:300])
    rows = model.assignments()
    assert_is_dbscan(rows.labels, rows.is_core, X[200:300], 2, 5)


def test_a_retuned_model_is_saved_as_it_is(tmp_path):
    model = IncrementalDBSCAN(1, 5).fit(X)
    model.save(tmp_path / "state")
    model.retune(eps=1.1, window=700)
    model.save(tmp_path / "state")
    assert view(load(tmp_path / "state")) == view(model)


def test_ctrl_c_at_any_line_leaves_the_old_model_or_the_new():
    def change(model):
        model.retune(eps=1.4, min_samples=3, window=250)
        return model

    def usable_view(model):
        return view(model), model.predict(X[-50:]).tolist()

    in_main_thread(interrupt_everywhere, lambda: IncrementalDBSCAN(1.2, 4).fit(X[:300]), change, usable_view)
