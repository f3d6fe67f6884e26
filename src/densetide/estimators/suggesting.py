"""suggest_parameters."""

from typing import Any

from densetide.core.metrics import Space, check_metric
from densetide.core.weights import read_weights
from densetide.estimators.inputs import read_coordinates
from densetide.runtime.threads import count_threads
from densetide.tuning import Suggestion, suggest


def suggest_parameters(
    X: Any,
    metric: str = "euclidean",
    *,
    min_samples: int | None = None,
    sample_weight: Any = None,
    n_jobs: int | None = -1,
) -> Suggestion:
    """Choose DBSCAN's ``eps`` and ``min_samples`` from the data alone. The same rows give the same answer.

    A sample is clustered at many settings, and the setting whose clusters last longest as eps changes wins.

    Parameters
    ----------
    X : array, list of rows or table, of shape (rows, columns)
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "haversine"}
    min_samples : int, optional
        Keep this, and choose only eps.
    sample_weight : array of shape (rows,), optional
    n_jobs : int
        Threads; -1 is all cores.

    Returns
    -------
    Suggestion
        ``eps`` (with a unit for ``haversine``) and ``min_samples``, and the tables ``alternatives``
        and ``evidence``.
    """
    space, threads = Space(check_metric(metric)), count_threads(n_jobs)
    coordinates, names = read_coordinates(X, None, metric)
    if len(coordinates):
        space.check(coordinates, names)
    return suggest(space, coordinates, read_weights(sample_weight, len(coordinates)), min_samples, threads)
