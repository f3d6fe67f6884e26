"""Random histories of batches, checked against the plain reference after every step."""

import os
import pickle
import subprocess
import sys
import tempfile
import warnings
from collections import Counter
from pathlib import Path
from unittest import mock

import numpy as np
import pytest
import reference
from hypothesis import settings
from hypothesis import strategies as st
from hypothesis.stateful import (
    RuleBasedStateMachine,
    initialize,
    invariant,
    precondition,
    rule,
    run_state_machine_as_test,
)
from tree_check import check_tree

from densetide import IncrementalDBSCAN, load
from densetide.exact import review
from densetide.index.sieve import NO_SIEVE

seeds = st.integers(0, 2**32)
sizes = st.sampled_from([0, 1, 2, 5, 20, 60, 120, 400])
SPAN = 250  # of a window, in rows or in time
REACHED = Counter()  # what the histories came across


class History(RuleBasedStateMachine):
    @initialize(
        metric=st.sampled_from(["euclidean", "manhattan", "chebyshev", "cosine", "haversine"]),
        columns=st.sampled_from([1, 2, 2, 2, 3, 5, 13, 40, 100]),
        min_samples=st.sampled_from([1, 2, 3, 4, 6, 10, 40]),
        side=st.sampled_from([2, 6, 12, 25, 40]),
        traits=st.tuples(*[st.booleans()] * 3),
        clock=st.sampled_from([None, None, "rows", "times", "times"]),
        seed=seeds,
    )
    def start(self, metric, columns, min_samples, side, traits, clock, seed):
        self.metric, self.min_samples, self.side = metric, min_samples, side
        self.columns = 2 if metric == "haversine" else columns
        self.on_grid, self.weighted, self.text_ids = traits
        self.eps = {"cosine": 0.0011 * (1 + seed % 3), "haversine": 130.0}.get(metric, 1.0 + seed % 2)
        eps = "130km" if metric == "haversine" else self.eps
        self.model = IncrementalDBSCAN(eps, min_samples, metric, window=clock and SPAN)
        self.clock, self.times, self.waiting, self.now = clock, {}, {}, 0
        self.table, self.standing, self.used, self.issued = {}, {}, set(), 0
        self.apply(seed, 300, 0, 0)

    def draw(self, random, count):
        """On the grid, rows are often equal or exactly eps apart. Most columns are mostly constant."""
        X = random.uniform(0, self.side ** (2 if self.columns == 1 else 1), (count, self.columns))
        X[:, 2:] = random.random((count, max(self.columns - 2, 0))) < 0.7 / self.columns
        X = np.round(X) if self.on_grid else X
        if self.metric == "haversine":  # around the date line, up to the pole
            return np.column_stack([np.minimum(55 + X[:, 0], 90), (X[:, 1] + 350) % 360 - 180])
        return X + 0.5 if self.metric == "cosine" else X

    def fresh_ids(self, count):
        self.issued += count
        return [f"row {n}" if self.text_ids else 7 * n for n in range(self.issued - count, self.issued)]

    def fresh_rows(self, random, ids):
        weights = random.choice([0, 0.25, 1, 1, 2.5], len(ids)) if self.weighted else None
        X = self.draw(random, len(ids))
        self.table |= {key: (X[at], 1 if weights is None else weights[at]) for at, key in enumerate(ids)}
        return X, weights

    def stamp(self, random, ids):
        """Times for these rows: most are about now, some are late, and a few are far off either way."""
        if self.clock == "rows":
            for key in (key for key in ids if key not in self.times):
                self.times[key] = self.now = self.now + 1
        if self.clock != "times":
            return None
        self.now += random.choice([0, 10, 60, 3 * SPAN], p=[0.3, 0.4, 0.2, 0.1])
        offsets = random.choice(
            [0, -SPAN, 10**4, 10**5, -(10**4)], len(ids), p=[0.85, 0.12, 0.01, 0.01, 0.01]
        )
        times = self.now + offsets + random.integers(-SPAN // 2, 1, len(ids))
        self.times |= dict(zip(ids, times.tolist(), strict=True))
        return times

    def slide(self, sent, stayed):
        """Keep in the table only the rows that the window holds. ``stayed`` are the model's untouched rows."""
        rows = self.waiting | self.table
        self.times = {key: self.times[key] for key in rows} if self.clock else {}
        if not self.times:
            return
        end = self.now if self.clock == "rows" else reference.window_end(self.times, sent, stayed, SPAN)
        REACHED["joined"] += any(self.times[key] <= end for key in self.waiting)
        REACHED["went back"] += any(self.times[key] > end for key in stayed)
        self.table = {key: row for key, row in rows.items() if end - SPAN < self.times[key] <= end}
        self.waiting = {key: row for key, row in rows.items() if self.times[key] > end}
        self.times = {key: self.times[key] for key in self.table | self.waiting}
        REACHED["late"] += any(key not in self.times for key in sent)
        REACHED["far"] += bool(self.waiting)

    @rule(seed=seeds, inserts=sizes, corrections=sizes, deletes=sizes)
    def apply(self, seed, inserts, corrections, deletes):
        random = np.random.default_rng(seed)
        held = list(self.table | self.waiting)
        known = [held[at] for at in random.permutation(len(held))]
        delete, ids = known[:deletes], known[deletes : deletes + corrections // 2] + self.fresh_ids(inserts)
        old, old_times, waited = dict(self.table), dict(self.times), list(self.waiting)
        for key in delete + ids:
            self.table.pop(key, None), self.waiting.pop(key, None)
        stayed = set(self.table)
        X, weights = self.fresh_rows(random, ids)
        times = self.stamp(random, ids)
        moved = [
            key
            for key in ids
            if key not in old
            or np.any(np.append(*old[key]) != np.append(*self.table[key]))
            or old_times.get(key) != self.times.get(key)
        ]
        self.slide(ids, stayed | set(ids) - set(moved))
        changes = self.model.update(X, ids, delete, weights, times)
        self.check_changes(changes)
        if not waited:
            self.check_views(changes, [key for key in moved if key in self.table])

    @rule(seed=seeds, count=sizes)
    def insert(self, seed, count):
        self.apply(seed, count, 0, 0)

    @rule(seed=seeds, count=sizes)
    def delete(self, seed, count):
        self.apply(seed, 0, 0, count // 2)

    @precondition(lambda self: not self.clock)
    @rule(seed=seeds, count=sizes)
    def merge(self, seed, count):
        ids, other = self.fresh_ids(count), IncrementalDBSCAN(**self.model.get_params())
        X, weights = self.fresh_rows(np.random.default_rng(seed), ids)
        other.update(X, ids, sample_weight=weights)
        changes = self.model.merge(other)
        self.check_changes(changes)
        for key, label, is_core in other.assignments():
            assert not is_core or changes.cluster_map[label] == self.standing[key][0]

    @rule(seed=seeds, count=st.sampled_from([0, 5, 5, 300]))
    def sync(self, seed, count):
        """The model becomes what a new one would be, given this table."""
        random = np.random.default_rng(seed)
        self.table = {key: row for key, row in (self.waiting | self.table).items() if random.random() < 0.95}
        self.waiting, fresh = {}, self.fresh_ids(count)
        self.fresh_rows(random, fresh)
        self.stamp(random, fresh)
        ids = list(self.table)
        (X, weights), times = (
            self.rows(ids),
            [self.times[key] for key in ids] if self.clock == "times" else None,
        )
        if self.clock == "rows":
            self.times, self.now = {key: place for place, key in enumerate(ids, 1)}, len(ids)
        self.slide(ids, ())
        self.check_changes(self.model.sync(X, ids, weights if self.weighted else None, times))

    @rule(pickled=st.booleans())
    def save_and_load(self, pickled):
        with tempfile.TemporaryDirectory() as folder:
            self.model.save(Path(folder) / "state")
            self.model = pickle.loads(pickle.dumps(self.model)) if pickled else load(Path(folder) / "state")
        assert {key: (label, core) for key, label, core in self.model.assignments()} == self.standing

    def rows(self, ids):
        X = np.array([self.table[key][0] for key in ids]).reshape(len(ids), self.columns)
        return X, np.array([self.table[key][1] for key in ids], float)

    def check_changes(self, changes):
        before, after = self.standing, {key: (label, core) for key, label, core in self.model.assignments()}
        assert after.keys() == self.table.keys()
        pairs = {
            key: (before.get(key, [-2])[0], after.get(key, [-2])[0]) for key in before.keys() | after.keys()
        }
        reported = zip(changes.ids.tolist(), zip(changes.before, changes.after, strict=True), strict=True)
        assert sorted(reported) == sorted((key, pair) for key, pair in pairs.items() if pair[0] != pair[1])

        old, new = ({key: label for key, (label, core) in side.items() if core} for side in (before, after))
        reference.assert_ids_last(old, new, self.used)
        assert sorted(event[:3] for event in changes.events) == sorted(reference.events(old, new))
        sizes = Counter(label for label, _ in after.values() if label >= 0)
        assert all(event.size == sizes[event.cluster] for event in changes.events if event.kind != "died")
        assert {row.id: row.size for row in self.model.clusters_} == sizes
        self.standing, self.used = after, self.used | set(new.values())

    def check_views(self, changes, moved):
        assert changes.batch_ids.tolist() == moved
        (X, weights), stayed = self.rows(moved), self.rows(self.table.keys() - set(moved))[0]
        if moved:
            expected = reference.dbscan(X, self.eps, self.min_samples, self.metric, weights)[0]
            reference.assert_is_dbscan(
                changes.batch_labels, expected >= 0, X, self.eps, self.min_samples, self.metric, weights
            )
        touching = (reference.distances(X, stayed, self.metric) <= self.eps).any(axis=1)
        assert changes.intersection_ids.tolist() == [
            key for key, near in zip(moved, touching, strict=True) if near
        ]

    @invariant()
    def is_dbscan(self):
        rows = self.model.assignments()
        X, weights = self.rows(rows.ids.tolist())
        reference.assert_is_dbscan(
            rows.labels, rows.is_core, X, self.eps, self.min_samples, self.metric, weights
        )
        with self.model._engine.reading() as store:
            if store.living:
                check_tree(store.scene.tree, store.living_rows(), store.ledger.is_core)


def test_histories():
    def sieve(*arguments):
        made = make_sieve(*arguments)
        REACHED["float32"] += made is not NO_SIEVE
        return made

    make_sieve, examples = review.make_sieve, int(os.environ.get("DENSETIDE_EXAMPLES", 80))
    with (
        mock.patch.multiple(review, make_sieve=sieve, _PROBES_WORTH_A_SIEVE=2),
        warnings.catch_warnings(action="ignore", category=UserWarning),
    ):
        run_state_machine_as_test(History, settings=settings(max_examples=examples, stateful_step_count=15))
    if examples >= 80:
        assert all(REACHED[case] for case in ("float32", "late", "far", "joined")), REACHED


@pytest.mark.skipif("NUMBA_BOUNDSCHECK" in os.environ, reason="this is that run")
def test_histories_stay_in_bounds():
    environment = os.environ | {"NUMBA_BOUNDSCHECK": "1", "DENSETIDE_EXAMPLES": "25"}
    environment["DENSETIDE_CHECK_TYPES"] = ""  # kernels are then called as they are for users
    subprocess.run(
        [sys.executable, "-m", "pytest", "-q", "-p", "no:cacheprovider", __file__],
        env=environment,
        check=True,
    )
