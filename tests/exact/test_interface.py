"""Ids, tables, windows, merges and bad input, as a caller meets them."""

import pickle
from datetime import UTC, datetime, timedelta

import numpy as np
import pandas as pd
import polars as pl
import pyarrow as pa
import pytest
from reference import assert_is_dbscan, same_partition

from densetide import IncrementalDBSCAN, load

ROWS = np.array([[0.0, 0], [0, 1], [9, 9]])


@pytest.fixture
def model():
    return IncrementalDBSCAN(1, 2).fit(ROWS, ids=[10, 20, 30])


@pytest.mark.parametrize(
    ("request_", "error", "message"),
    [
        ({"X": [[1, 1], [2, np.nan]]}, ValueError, "row 1: column 1 is NaN"),
        ({"X": [[np.inf, 1]]}, ValueError, "row 0: column 0 is infinite"),
        ({"X": [[1, 1e200]]}, ValueError, "row 0: column 1 is 1e.200, beyond"),
        ({"X": [[1, 1], [2, "x"]]}, ValueError, "row 1: column 1 is not a number"),
        ({"X": [[1, 1], [2]]}, ValueError, "row 1: it has 1 columns"),
        ({"X": [[1, 1, 1]]}, ValueError, "3 features"),
        ({"X": [[1, 1]], "ids": [1, 2]}, ValueError, "2 ids for 1 rows"),
        ({"X": [[1, 1]], "ids": [1.5]}, TypeError, "integers or strings"),
        ({"X": [[1, 1], [2, 2]], "ids": [1, None]}, ValueError, "row 1: the value in ids is missing"),
        ({"X": [[1, 1], [2, 2]], "ids": [1, "a"]}, TypeError, "all integers or all strings"),
        ({"X": [[1, 1], [2, 2]], "ids": [5, 5]}, ValueError, "row 0: id 5 is also on row 1"),
        ({"X": [[1, 1]], "ids": [20]}, ValueError, "id 20 is also among the ids to delete"),
        ({"X": [[1, 1]], "sample_weight": [-1]}, ValueError, "row 0: the weight"),
        ({"X": [[1, 1]], "sample_weight": [1, 1]}, ValueError, "shape"),
    ],
)
def test_bad_input_is_named_and_changes_nothing(model, request_, error, message):
    with pytest.raises(error, match=message):
        model.update(**request_, delete=[20])
    assert list(model.assignments()) == [(10, 0, True), (20, 0, True), (30, -1, False)]


@pytest.mark.parametrize(
    ("settings", "message"),
    [
        ({"eps": -1}, "eps must be a number above 0"),
        ({"eps": np.nan}, "eps must be a number above 0"),
        ({"eps": "1km"}, "only the haversine metric takes a unit"),
        ({"eps": 1, "metric": "haversine"}, "needs a unit"),
        ({"min_samples": 0}, "min_samples"),
        ({"min_samples": 2.5}, "min_samples"),
        ({"metric": "mahalanobis"}, "metric must be one of"),
        ({"metric": "cosine"}, "row 0: every column is 0"),
        ({"window": -3}, "window"),
        ({"window": "30d"}, "needs a date"),
        ({"n_jobs": 0}, "n_jobs"),
    ],
)
def test_a_failed_fit_keeps_the_old_model(model, settings, message):
    with pytest.raises(ValueError, match=message):
        model.set_params(**settings).fit(ROWS)
    assert model.assignments().ids.tolist() == [10, 20, 30]


def test_an_impossible_latitude_suggests_swapped_columns():
    with pytest.raises(ValueError, match="swapped"):
        IncrementalDBSCAN("1km", metric="haversine").fit([[120, 30]])


def test_changing_eps_without_a_refit_is_refused(model):
    with pytest.raises(ValueError, match="call fit"):
        model.set_params(eps=2).update([[1, 1]])


@pytest.mark.parametrize("table", [pd.DataFrame, pl.DataFrame, pa.table])
def test_columns_are_matched_by_name(table):
    model = IncrementalDBSCAN(1, 2).fit(table({"x": [0, 0], "y": [5, 6]}))
    assert model.predict(table({"note": ["a"], "y": [5], "x": [0]})).tolist() == [0]
    assert model.clusters_.to_pandas().loc[0, ["centre_x", "centre_y", "high_y"]].tolist() == [0, 5.5, 6]
    with pytest.raises(ValueError, match=r"lacks the columns \['y'\]"):
        model.update(table({"x": [0], "z": [0]}))
    with pytest.raises(ValueError, match="row 1: column 'y' is NaN"):
        model.update(table({"x": [0, 1], "y": [0, None]}))


@pytest.mark.parametrize(
    "wrap", [list, tuple, np.array, pd.Series, pd.Index, pd.Categorical, pl.Series, pa.array, iter]
)
@pytest.mark.parametrize("ids", [[3, -1, 2**62], ["007", "", "é" * 300]])
def test_ids_come_back_as_given(wrap, ids):
    assert IncrementalDBSCAN().fit(ROWS, ids=wrap(ids)).assignments().ids.tolist() == ids


def test_an_id_is_what_it_reads_as(model):
    assert model.assignments(["20", "020", "x", "-0", str(2**64 + 10)]).labels.tolist() == [0, -2, -2, -2, -2]
    assert model.update([[9, 8]], ["20"]).counts.corrected == 1
    assert model.update([[5, 5]], ["020"]).counts.inserted == 1
    assert model.assignments().ids.tolist() == ["10", "30", "20", "020"]
    assert model.update(delete=[10, 10, 99]).counts[2::3] == (1, 1)


def test_numbering_by_arrival_never_takes_an_id_that_was_used(model):
    model.update(delete=[30])
    assert model.update([[5, 5]]).ids.tolist() == [31]


def test_results_convert_print_and_pickle(model):
    changes = model.update([[9, 8]], ["<b>"])
    for result in (changes, changes.events, model.clusters_, model.assignments()):
        assert len(result.to_pandas()) == len(result.to_polars()) == len(result.to_arrow()) == len(result)
        assert repr(pickle.loads(pickle.dumps(result))) == repr(result)
    assert "1 inserted, 1 born" in repr(changes)
    assert "&lt;b&gt;" in changes._repr_html_()


def test_neither_input_nor_results_share_memory_with_the_model():
    X, ids = ROWS.copy(), np.arange(3)
    model = IncrementalDBSCAN(1, 2).fit(X, ids=ids)
    for array in (
        X,
        ids,
        model.labels_,
        *model.assignments().columns.values(),
        *model.clusters_.columns.values(),
    ):
        array[...] = 7
    assert model.update([[9, 8]]).ids.tolist() == [2, 3]
    assert model.clusters_.centre.tolist() == [[0, 0.5], [9, 8.5]]


def test_a_cluster_across_the_date_line_has_its_centre_there():
    (row,) = IncrementalDBSCAN("5km", 2, "haversine").fit([[10, 179.99], [10, -179.99]]).clusters_
    assert (abs(row.centre[1]), row.low[1], row.high[1]) == pytest.approx((180, 179.99, -179.99))


@pytest.mark.parametrize("timed", [False, True])
def test_a_window_holds_exactly_the_latest_rows(timed, tmp_path):
    random = np.random.default_rng(0)
    X, times = random.random((6000, 2)) * 25, np.arange(6000) + random.normal(0, 200, 6000) * timed
    model = IncrementalDBSCAN(1, 4, window=700)
    for start, stop in zip(cuts := [0, *range(900, 6001, 30)], cuts[1:], strict=False):
        changes = model.update(X[start:stop], times=times[start:stop] if timed else None)
        assert not changes.reclustered or changes.counts.inserted + changes.counts.expired > 128
        rows = model.assignments()
        assert rows.ids.tolist() == np.flatnonzero(times[:stop] > times[:stop].max() - 700).tolist()
        if start % 600 == 0:
            assert_is_dbscan(rows.labels, rows.is_core, X[rows.ids], 1, 4)
            model.save(tmp_path / "state")
            model = load(tmp_path / "state")


@pytest.mark.parametrize("window", ["2d", "48h", timedelta(days=2)])
@pytest.mark.parametrize("wrap", [list, pd.Series, pl.Series, pa.array])
def test_a_window_of_dates(window, wrap):
    days = [datetime(2020, 1, day, tzinfo=UTC) for day in (1, 2, 3)]
    model = IncrementalDBSCAN(1, 2, window=window).fit(ROWS[:2], times=wrap(days[:2]))
    changes = model.update(ROWS[2:], times=wrap(days[2:]))
    assert (changes.counts.expired, changes.after.tolist()) == (1, [-2, -1, -1])
    with pytest.raises(ValueError, match="earlier rows had dates"):
        model.update(ROWS)


@pytest.mark.parametrize("shift", [0, 7.5])
def test_merging_equals_clustering_everything(shift):
    random = np.random.default_rng(0)
    ours, theirs = random.random((20_000, 2)) * 8, random.random((15_000, 2)) * 8 + [shift, 0]
    model = IncrementalDBSCAN(0.06, 5).fit(ours)
    other = IncrementalDBSCAN(0.06, 5).fit(theirs, ids=range(20_000, 35_000))
    changes = model.merge(other)
    assert changes.reclustered == (shift == 0)  # where they barely overlap, only the seam is queried
    assert same_partition(
        model.assignments().labels, IncrementalDBSCAN(0.06, 5).fit_predict(np.vstack([ours, theirs]))
    )
    cores = other.core_sample_indices_
    assert [changes.cluster_map[label] for label in other.labels_[cores]] == model.assignments(
        20_000 + cores
    ).labels.tolist()
    assert np.array_equal(other.assignments().labels, other.labels_)


def test_clashing_models_do_not_merge(model):
    with pytest.raises(ValueError, match="such as 30, are in both"):
        model.merge(IncrementalDBSCAN(1, 2).fit(ROWS, ids=[30, 40, 50]))
    with pytest.raises(ValueError, match=r"eps \(1.0 and 2.0\)"):
        model.merge(IncrementalDBSCAN(2, 2).fit(ROWS))
    assert len(model.assignments()) == 3


def test_deleted_rows_are_reclaimed():
    random = np.random.default_rng(0)
    model = IncrementalDBSCAN(0.02, 4).fit(random.random((3000, 2)))
    for start in range(0, 30_000, 100):
        model.update(random.random((100, 2)), delete=range(start, start + 100))
    assert model._engine.version.store.capacity < 8000
