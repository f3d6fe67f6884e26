"""IncrementalDBSCAN."""

import copy
import os
import warnings
from typing import Any, Self

import numpy as np

from densetide.core.id_index import contains
from densetide.core.ids import read_ids
from densetide.core.metrics import Space
from densetide.core.table import Table
from densetide.estimators.base import Clusterer
from densetide.exact import persistence
from densetide.exact.batch import Batch
from densetide.exact.changes import Changes
from densetide.exact.engine import ExactEngine
from densetide.exact.merging import merge_models
from densetide.exact.neighbours import neighbour_table
from densetide.exact.retuning import Retuning
from densetide.exact.settings import Settings
from densetide.exact.window import describe_waiting
from densetide.model.explanation import RowExplanation
from densetide.runtime.interrupts import uninterrupted


class IncrementalDBSCAN(Clusterer):
    """DBSCAN's exact clusters of a table that gains, corrects and loses rows.

    A batch costs in proportion to what it changes, and clusters keep their ids from batch to batch.
    Memory grows with the number of rows, never with their number of neighbours.

    Parameters
    ----------
    eps : float or str
        Rows this far apart, or closer, are neighbours. With ``haversine`` it needs a unit: ``"500m"``.
    min_samples : int
        A row is core when its neighbours, itself included, weigh this much. Each weighs 1 by default.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "haversine"}
        ``haversine`` takes latitude and longitude, in degrees.
    window : number or str, optional
        Keep only the latest so many rows or, when ``times`` are given, so much time: ``"30d"``.
    n_jobs : int
        Threads to use; -1 is all cores. The result does not depend on it.

    Attributes
    ----------
    labels_, core_sample_indices_ : ndarray
        For the rows of the last ``fit`` or ``partial_fit``, as they stood then. Noise is -1.
    n_clusters_, clusters_, events_
        The clusters now, and what the latest batch did to them.
    """

    _persistence = persistence
    _fixed = ("eps", "min_samples", "metric", "window")
    _last_batch = ("labels_", "core_sample_indices_")

    def __init__(
        self,
        eps: Any = 0.5,
        min_samples: int = 5,
        metric: str = "euclidean",
        window: Any = None,
        n_jobs: int | None = -1,
    ) -> None:
        self.eps = eps
        self.min_samples = min_samples
        self.metric = metric
        self.window = window
        self.n_jobs = n_jobs

    def _new_engine(self, columns: list[str] | None) -> ExactEngine:
        settings = Settings(self.eps, self.min_samples, Space(self.metric), self.window)
        return ExactEngine(settings, columns=columns)

    def fit(
        self, X: Any, y: None = None, sample_weight: Any = None, ids: Any = None, times: Any = None
    ) -> Self:
        """Forget everything and cluster ``X``, of shape (rows, columns). Cluster ids are 0..k-1."""
        return self._fit(X, sample_weight, ids, times, afresh=True)

    def partial_fit(
        self, X: Any, y: None = None, sample_weight: Any = None, ids: Any = None, times: Any = None
    ) -> Self:
        """Add the rows of ``X``, and set ``labels_`` for them."""
        return self._fit(X, sample_weight, ids, times, afresh=False)

    def _fit(self, X: Any, weights: Any, ids: Any, times: Any, afresh: bool) -> Self:
        with self._lock:
            engine, coordinates = self._engine_and_rows(X, afresh, weights)
            waited = engine.waiting
            labels, is_core = engine.label_batch(coordinates, ids, weights, times)
            if afresh:  # cluster ids start again, and so does the history
                self.__dict__.pop("_saved", None)
            self._keep(engine, labels_=labels, core_sample_indices_=np.flatnonzero(is_core))
            _warn_of_waiting_rows(engine, waited)
            return self

    def update(
        self, X: Any = None, ids: Any = None, delete: Any = None, sample_weight: Any = None, times: Any = None
    ) -> Changes:
        """Apply one batch, all or nothing, and say what changed.

        A new id inserts its row of ``X``, and a known id replaces it. Without ``ids``, rows are numbered
        by arrival. The ids in ``delete`` are removed; unknown ones are counted and ignored.
        """
        return self._update(X, ids, delete, sample_weight, times, False)

    def sync(self, X: Any, ids: Any, sample_weight: Any = None, times: Any = None) -> Changes:
        """Make the model hold exactly this table: like ``update``, and ids that are absent are removed."""
        if ids is None:
            raise ValueError("sync needs ids, to tell which rows are the same as before")
        return self._update(X, ids, None, sample_weight, times, True)

    def _update(self, X: Any, *request: Any) -> Changes:
        with self._lock:
            engine, coordinates = self._engine_and_rows(X)
            waited = engine.waiting
            changes = engine.update(coordinates, *request)
            self._keep(engine)
            _warn_of_waiting_rows(engine, waited)
            return changes

    def merge(self, other: "IncrementalDBSCAN") -> Changes:
        """Take in the rows of a model with the same settings and other row ids. ``other`` is untouched.

        This model's clusters keep their ids; ``cluster_map`` on the result says what became of the other's.
        """
        if not isinstance(other, IncrementalDBSCAN):
            raise TypeError(f"only another IncrementalDBSCAN can be merged, not {type(other).__name__}")
        with self._lock:
            engine, theirs = self._engine_and_rows(None)[0], other._engine_and_rows(None)[0]
            changes = merge_models(engine, theirs)
            self._keep(engine)
            return changes

    def retune(self, eps: Any = None, min_samples: int | None = None, window: Any = None) -> Changes:
        """Cluster the rows again under other settings, and say what changed. It costs about a ``fit``.

        Cluster ids are carried over as after any batch. A setting that is None stays as it is, and
        ``window="none"`` removes the window. Rows that have left a window do not come back.
        """
        self._fitted()
        with self._lock:
            engine = self._engine_and_rows(None)[0]
            settings = Retuning(eps, min_samples, None, window).applied_to(engine.settings, list)
            with engine.reading():  # a copy, so that Ctrl-C cannot part the clusters from their parameters
                retuned = copy.copy(engine)
                changes = retuned.retune(settings)
            with uninterrupted():
                self.eps, self.min_samples, self.window = settings.eps, settings.min_samples, settings.window
                self._keep(retuned)
            return changes

    def _save(self, path: str | os.PathLike[str], last_batch: dict[str, np.ndarray]) -> None:
        from densetide.model.saving import Saved, save_model

        engine = self._fitted()
        saved = vars(self).get("_saved") or Saved.never(engine)
        with uninterrupted():  # or the file could have a run that this model does not know for its own
            self._saved = save_model(engine, saved, path, last_batch)

    def assignments(self, ids: Any = None) -> Table:
        """``ids``, ``labels`` and ``is_core`` of all rows, oldest first, or of those asked for, in that order.

        An id that is not in the model has the label -2.
        """
        engine = self._engine if self.__sklearn_is_fitted__() else self._new_engine(None)
        if ids is None:
            ids, labels, is_core = engine.standings()
        else:
            labels, is_core = engine.standing_of(ids := read_ids(ids))
        return Table({"ids": ids.to_numpy(), "labels": labels, "is_core": is_core})

    def neighbors(self, X: Any) -> Table:
        """The model's rows within eps of each row of ``X``, nearest first. Memory follows the answer.

        There is a line for each pair: ``query``, the position in ``X``; and the neighbour's ``ids``, ``distances``,
        ``labels`` and ``is_core``. Distances are metres for ``haversine``, and one minus the similarity for ``cosine``.
        """
        self._fitted()
        return neighbour_table(*self._engine_and_rows(X))

    def explain(self, id: int | str) -> RowExplanation:
        """Why the row with this id is core, border or noise. Print the result to have it in words."""
        from densetide.model.explaining import explain_in_engine

        self._fitted()
        with self._lock:
            saved = vars(self).get("_saved")
            return explain_in_engine(self._engine_and_rows(None)[0], id, saved and saved.model()[0])


def _warn_of_waiting_rows(engine: ExactEngine, waited: Batch) -> None:
    waiting = engine.waiting
    if len(waiting) and len(new := np.flatnonzero(~contains(waited.ids, waiting.ids))):
        where = f"row {waiting.ids.spell(new[0])}"
        warnings.warn(describe_waiting(where, waiting.take(new), engine.version.counters.clock), stacklevel=4)
