"""Score a stream clusterer on rows that it has not learned yet."""

from typing import Any

import numpy as np
from sklearn.metrics import adjusted_rand_score
from sklearn.metrics.cluster import contingency_matrix

from densetide.core.table import Table


def score_labels(truth: np.ndarray, labels: np.ndarray) -> dict[str, float]:
    """ARI, purity and the number of clusters, over the rows that are not truly noise (-1).

    Rows predicted as noise count as one more group. Purity alone rewards shattering: read it beside the others.
    """
    real = truth != -1
    truth, labels = truth[real], labels[real]
    purity = contingency_matrix(truth, labels).max(axis=0).sum() / len(truth) if len(truth) else np.nan
    return {
        "ari": adjusted_rand_score(truth, labels),
        "purity": purity,
        "clusters": len(set(labels.tolist()) - {-1}),
    }


def predict_then_learn(model: Any, X: Any, truth: Any, batch: int = 1000, times: Any = None) -> Table:
    """Feed a stream to ``model`` in batches, predicting each one before learning it.

    ``model`` needs ``predict``, and ``learn`` or ``partial_fit``. The result has a row for each batch
    after the first: ``rows`` learned before it, ``ari``, ``purity`` and ``clusters``.
    """
    truth, learn, scores = np.asarray(truth), getattr(model, "learn", None) or model.partial_fit, []
    if len(truth) != len(X):
        raise ValueError(f"there are {len(truth):,} true labels for {len(X):,} rows")
    for start in range(0, len(X), batch):
        rows = slice(start, start + batch)
        if start:
            scores.append({"rows": start} | score_labels(truth[rows], model.predict(X[rows])))
        learn(X[rows], **({} if times is None else {"times": times[rows]}))
    return Table(
        {name: np.array([row[name] for row in scores]) for name in ("rows", "ari", "purity", "clusters")}
    )
