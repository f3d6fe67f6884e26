"""A batch that puts many wide rows in doubt is reviewed in float32, and stays exact."""

import numpy as np
import pytest
from reference import assert_is_dbscan, distances

from densetide import IncrementalDBSCAN
from densetide.exact import review


@pytest.mark.parametrize(("metric", "eps"), [("euclidean", 3), ("manhattan", 7), ("chebyshev", 1)])
def test_a_review_through_the_sieve_settles_ties_at_eps_exactly(metric, eps, monkeypatch):
    random = np.random.default_rng(0)
    X = random.integers(0, 5, (4000, 8)).astype(float)  # a lattice, so many pairs lie at exactly eps
    X[random.random(len(X)) < 0.3, 0] += 2.0**-30  # and many beyond it by less than float32 can tell
    lengths = distances(X[:200], X, metric)
    assert (lengths == eps).sum() > 200 and ((lengths > eps) & (lengths < eps + 1e-8)).sum() > 200
    min_samples = int(np.quantile((lengths <= eps).sum(axis=1), 0.8))

    sifted = []
    find_cores, find_nearest_cores = review.find_cores, review.find_nearest_cores

    def spy_on_cores(tree, sieve, *rest):
        sifted.extend(["cores"] * (len(sieve.errors) > 0))
        return find_cores(tree, sieve, *rest)

    def spy_on_borders(side, *rest):
        sifted.extend(["borders"] * (len(side.sieve.errors) > 0))
        return find_nearest_cores(side, *rest)

    monkeypatch.setattr(review, "find_cores", spy_on_cores)
    monkeypatch.setattr(review, "find_nearest_cores", spy_on_borders)
    model = IncrementalDBSCAN(eps, min_samples, metric).fit(X[:3960])
    for batch in ({"X": X[3960:]}, {"delete": range(40)}):
        sifted.clear()
        model.update(**batch)
        assert sifted == ["cores", "borders"]  # the last step, so the batch was not clustered afresh
        found = model.assignments()
        assert_is_dbscan(found.labels, found.is_core, X[found.ids], eps, min_samples, metric)
