"""Threads share one union-find, and the clusters must not depend on how they interleave."""

import numpy as np

from densetide import IncrementalDBSCAN
from densetide.dbscan import linking


def test_a_group_keeps_its_rows_when_another_thread_moves_its_root(monkeypatch):
    monkeypatch.setattr(linking, "_joined", lambda *_: 0)  # its answer when the root changes under it
    forest = linking.Forest(None, np.array([0b101]), np.array([0b011, 0, 0b100]), None)
    linking._coalesce.py_func(forest, 0, 0)
    assert (forest.leaders.tolist(), forest.members.tolist()) == ([0b101], [0b011, 0, 0b100])


def test_clusters_that_hang_by_single_links_are_the_same_on_every_run():
    X = np.random.default_rng(0).uniform(0, 177, (50_000, 2))  # five neighbours each: barely connected
    alone = IncrementalDBSCAN(1, 3, n_jobs=1).fit_predict(X)
    for _ in range(400):
        assert np.array_equal(IncrementalDBSCAN(1, 3, n_jobs=2).fit_predict(X), alone)
