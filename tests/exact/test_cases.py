"""Small inputs that clusterers are known to get wrong, and each way that a batch can reshape clusters."""

import itertools

import numpy as np
import pytest
from reference import assert_is_dbscan, same_partition

from densetide import IncrementalDBSCAN


def column(values):
    return np.array(list(values), float).reshape(-1, 1)


class Line:
    """A model of one-column rows, each named by its value and checked against the reference."""

    def __init__(self, values, eps, min_samples):
        self.model = IncrementalDBSCAN(eps, min_samples)
        self.change(values)

    def change(self, add=(), remove=()):
        changes = self.model.update(
            column(add), [repr(float(x)) for x in add], [repr(float(x)) for x in remove]
        )
        rows = self.model.assignments()
        assert_is_dbscan(
            rows.labels, rows.is_core, column(map(float, rows.ids)), self.model.eps, self.model.min_samples
        )
        assert not changes.reclustered or changes.counts.inserted == len(rows)
        return [event[:3] for event in changes.events]

    def __getitem__(self, value):
        return self.model.assignments([repr(float(value))]).labels[0]


def test_a_bridge_merges_and_its_removal_splits():
    line = Line([0, 1, 3, 4], 1, 2)
    assert line.change(add=[2]) == [("merged", 0, (1,))]
    assert line.change(remove=[2]) == [("split", 0, (2,))]
    assert (line[0], line[4]) == (0, 2)


def test_removing_a_row_that_is_no_bridge_is_no_event():
    assert Line(range(5), 2, 2).change(remove=[2]) == []


def test_a_cluster_keeps_its_id_when_another_dies():
    line = Line([0, 1, 10, 11], 1, 2)
    assert line.change(remove=[0, 1]) == [("died", 0, ())]
    assert line[10] == 1


def test_the_larger_side_keeps_the_id():
    line = Line([-3, -2, *range(100)], 1, 2)
    assert line.change(add=[-1]) == [("merged", 1, (0,))]
    line = Line(range(200), 1, 2)
    assert line.change(remove=[9]) == [("split", 0, (1,))]
    assert (line[0], line[199]) == (1, 0)


def test_the_side_with_more_cores_keeps_the_id_though_it_has_fewer_rows():
    model = IncrementalDBSCAN(1, 10).fit(column([0, *[-1] * 9, 3, 3]), sample_weight=[1, *[0] * 8, 0, 10, 10])
    model.update([[0.5]], sample_weight=[9])
    changes = model.update([[1.4], [2.2]], sample_weight=[10, 10])
    assert [event[:3] for event in changes.events] == [("merged", 0, (1,))]
    assert set(model.assignments().labels) == {0}


def test_evens_then_odds_are_one_cluster():
    line = Line(range(0, 10, 2), 1, 2)
    assert line.change(add=range(1, 10, 2)) == [("born", 0, ())]


def test_a_border_row_takes_the_same_side_in_any_order():
    values, random = np.array([0, 1, 2, 4, 8, 12, 14, 15, 16]), np.random.default_rng(0)
    for _ in range(20):
        order, cut = random.permutation(values), random.integers(9)
        line = Line(order[:cut], 4, 4)
        line.change(add=order[cut:])
        assert line[8] == line[4] != line[12]


def test_an_old_row_made_core_by_several_new_rows_joins_clusters():
    left, right = [(-2, 0), (-2, 0.1), (-2, -0.1), (-1, 0)], [(2, 0), (2, 0.1), (2, -0.1), (1, 0)]
    model = IncrementalDBSCAN(1.01, 5).fit([*left, (-1.5, 0), *right, (1.5, 0), (0, 0)])
    changes = model.update([(0, 1), (0, -1)])
    assert [event.kind for event in changes.events] == ["merged"]
    assert not model.assignments(changes.batch_ids).is_core.any()


def test_a_new_row_is_core_only_with_old_and_new_neighbours_together():
    model = IncrementalDBSCAN(1, 3).fit(column([0]))
    changes = model.update(column([1, 2]))
    assert changes.batch_labels.tolist() == [-1, -1]
    assert changes.intersection_ids.tolist() == [1]
    assert model.assignments().is_core.tolist() == [False, True, False]


def test_several_merges_and_splits_in_one_batch():
    line = Line([0, 1, 3, 4, 6, 7, 8, 20, 21, 23, 24, 25], 1, 2)
    assert line.change(add=[2, 5, 22]) == [("merged", 2, (0, 1)), ("merged", 4, (3,))]
    assert line.change(remove=[2, 5, 22]) == [("split", 2, (5, 6)), ("split", 4, (7,))]


def test_a_small_piece_between_two_cuts_does_not_hide_the_split():
    line = Line(range(60), 1, 2)
    assert line.change(remove=[25, 28]) == [("split", 0, (1, 2))]


def test_a_delete_and_an_insert_that_cancel():
    line = Line(range(9), 1.5, 2)
    assert line.change(add=[4.25], remove=[4]) == []


def test_a_split_at_a_row_that_only_lost_its_core_status():
    wings = [(side * x, y) for side in (-1, 1) for x, y in [(1, 0), (1.5, 0), (1.5, 0.2), (1.5, -0.2)]]
    model = IncrementalDBSCAN(1, 4).fit([(0, 0), (0, 1), *wings])
    assert [event.kind for event in model.update(delete=[1]).events] == ["split"]
    assert model.assignments([0]).labels[0] == model.assignments([2]).labels[0]


def test_a_ring_cut_once_holds_and_cut_twice_splits():
    angles = np.linspace(0, 2 * np.pi, 2000, endpoint=False)
    model = IncrementalDBSCAN(0.004, 2).fit(np.column_stack([np.cos(angles), np.sin(angles)]))
    assert model.update(delete=[0]).events == []
    assert len(model.update(delete=[100])) == 100


def test_a_row_corrected_from_one_cluster_into_another_is_no_event():
    changes = IncrementalDBSCAN(1, 2).fit(column([0, 1, 2, 10, 11, 12])).update([[13]], ids=[2])
    assert (changes.events, changes.before.tolist(), changes.after.tolist()) == ([], [0], [1])


def test_a_cluster_whose_cores_are_all_replaced_is_a_new_cluster():
    assert Line([0, 1], 1, 2).change(add=[0.25, 0.75], remove=[0, 1]) == [("born", 1, ()), ("died", 0, ())]


@pytest.mark.parametrize(
    ("X", "settings", "expected"),
    [
        (column([0, 1, 2]), (1, 3), [0, 0, 0]),
        (column([0, 5]), (1, 1), [0, 1]),
        ([(0, 0), (3, 4)], (5, 2), [0, 0]),
        ([(0, 0, 0), (0.57, 0.57, 0.57), (1.16, 1.16, 0.57)], (1, 2), [0, 0, 0]),
        (1.7e9 + column([0, 1, 10]), (2, 2), [0, 0, -1]),
        ([(80, 0), (80, 0.04), (0, 0), (0, 0.04)], ("1km", 2, "haversine"), [0, 0, -1, -1]),
        ([(10, 179.999), (10, -179.999)], ("1km", 2, "haversine"), [0, 0]),
        ([(90, 0), (90, 123), (-90, 0)], ("1m", 2, "haversine"), [0, 0, -1]),
        ([(90, 0), (-90, 0)], ("30000km", 2, "haversine"), [0, 0]),
        ([(1, 0), (100, 1), (0, 1)], (0.01, 2, "cosine"), [0, 0, -1]),
        (np.pad([(1, 0), (100, 1), (0, 1)], ((0, 0), (0, 1022))), (0.01, 2, "cosine"), [0, 0, -1]),
        ([(1, 1, 0), (1, 0, 1)], (0.5, 2, "cosine"), [0, 0]),
        ([(1e-300, 0), (1e150, 0)], (0.01, 2, "cosine"), [0, 0]),
    ],
)
def test_small_inputs(X, settings, expected):
    assert IncrementalDBSCAN(*settings).fit_predict(X).tolist() == expected


def test_only_the_middle_of_three_is_core():
    assert IncrementalDBSCAN(1, 3).fit(column([0, 1, 2])).core_sample_indices_.tolist() == [1]


def test_weights_count_toward_min_samples():
    assert IncrementalDBSCAN(1, 3).fit(column([0, 9]), sample_weight=[3, 1]).labels_.tolist() == [0, -1]


def test_fractional_weights_add_up_the_same_in_any_order():
    for weights in itertools.permutations([0.1, 0.2, 0.3, 0.4]):
        assert IncrementalDBSCAN(1, 1).fit(np.zeros((4, 1)), sample_weight=weights).n_clusters_ == 1


@pytest.mark.parametrize("spread", [0, 0.1])
def test_a_pile_is_one_cluster_and_is_changed_without_reading_it(spread):
    X = np.random.default_rng(0).random((100_000, 3)) * spread
    model = IncrementalDBSCAN(1, 10).fit(X)
    assert not model.labels_.any()
    changes = model.update(X[:500], delete=range(500))
    assert not changes.reclustered
    assert changes.events == []
    assert set(model.assignments().labels) == {0}


def test_a_batch_sent_twice_changes_nothing():
    model = IncrementalDBSCAN(1, 3)
    model.update(column([0, 1]), ids=["a", "b"])
    again = model.update(column([0, 1]), ids=["a", "b"])
    assert (len(again), again.counts.unchanged) == (0, 2)
    assert model.assignments().labels.tolist() == [-1, -1]


@pytest.mark.parametrize("empty", [None, [], np.empty((0, 1))])
def test_an_empty_batch_is_fine(empty):
    model = IncrementalDBSCAN(1, 2)
    assert (len(model.update(empty)), model.n_clusters_, len(model.clusters_)) == (0, 0, 0)
    assert model.predict([[0]]).tolist() == [-1]
    model.update(column([0, 1]))
    assert len(model.update(empty)) == 0
    assert model.n_clusters_ == 1


def test_predict_learns_nothing():
    model = IncrementalDBSCAN(1, 2).fit(column([0, 1]))
    assert model.predict(column([0.5, 9])).tolist() == [0, -1]
    assert len(model.assignments()) == 2


@pytest.mark.parametrize("metric", ["euclidean", "manhattan", "chebyshev"])
@pytest.mark.parametrize("offset", [0, 1e9, 1e140])
def test_wide_rows_are_exact_at_eps_and_far_from_the_origin(metric, offset):
    """Many pairs lie exactly at eps, or within float32's rounding of it."""
    random = np.random.default_rng(0)
    X = (random.random((900, 24)) < 0.12) * (1 + random.choice([0, 1e-9, -1e-9], (900, 24)))
    X[::2, 0] += offset
    eps = {"euclidean": np.sqrt(2), "manhattan": 2, "chebyshev": 1 - 1e-9}[metric]
    model = IncrementalDBSCAN(eps, 6, metric).fit(X)
    assert_is_dbscan(model.labels_, model.assignments().is_core, X, eps, 6, metric)
    assert np.array_equal(model.predict(X), model.labels_)


def test_order_batching_and_threads_do_not_change_the_partition():
    random = np.random.default_rng(0)
    X = np.round(random.normal(size=(60_000, 2)) * 60)
    whole, order = IncrementalDBSCAN(1.5, 6, n_jobs=1).fit(X), random.permutation(len(X))
    pieces = IncrementalDBSCAN(1.5, 6, n_jobs=4)
    for rows in np.split(order, [40_000, *range(50_000, 60_000, 500)]):
        pieces.update(X[rows], rows)
    assert same_partition(whole.labels_, pieces.assignments(range(len(X))).labels)
    assert np.array_equal(whole.labels_, whole.predict(X))
    assert np.array_equal(whole.labels_[:20], whole.predict(X[:20]))


def test_a_search_that_costs_more_than_a_fit_gives_way_to_one():
    X = np.column_stack([np.linspace(0, 300, 60_000), np.random.default_rng(0).random(60_000)])
    model = IncrementalDBSCAN(0.3, 4).fit(X)
    changes = model.update(delete=np.flatnonzero(np.abs(X[:, 0] - 140) < 0.2))
    assert changes.reclustered
    assert [event[:3] for event in changes.events] == [("split", 0, (1,))]
    assert model.assignments([0, 59_999]).labels.tolist() == [1, 0]


def test_a_batch_far_from_the_old_rows_needs_few_region_queries():
    random = np.random.default_rng(0)
    model = IncrementalDBSCAN(0.1, 3).fit(random.normal(size=(50_000, 2)))
    changes = model.update(random.normal(size=(1000, 2)) + 100)
    assert len(changes.intersection_ids) == 0
    assert 0 < changes.region_queries < 100
