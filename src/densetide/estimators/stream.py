"""LeaDenStream."""

import os
import warnings
from typing import Any, Self

import numpy as np

from densetide.core.state import save_state
from densetide.core.table import Table
from densetide.estimators.base import Clusterer
from densetide.model.stream import Journal, StoredStream
from densetide.stream import persistence
from densetide.stream.alerts import pending_jump, warn_of_jumps
from densetide.stream.engine import StreamEngine
from densetide.stream.settings import MAX_LEADERS, Settings


class LeaDenStream(Clusterer):
    """Clusters of any shape in an endless stream, from a summary of bounded size.

    Rows are gathered into *leaders* whose weight fades with time. The leaders are clustered by DBSCAN
    whenever a result is read, and clusters keep their ids as they drift.

    Parameters
    ----------
    eps : float, str or "auto"
        The radius of a neighbourhood, as in DBSCAN. With ``haversine`` it needs a unit: ``"500m"``.
        "auto" is chosen from the first 4,096 rows; a warning says if the stream later outgrows it.
    min_weight : float or "auto"
        The faded weight that makes a neighbourhood dense: the counterpart of ``min_samples``.
        "auto" is a share of the weight held, chosen from the same rows.
    half_life : number or str
        A row's weight halves after so many rows or, when ``times`` are given, so much time: ``"15min"``.
    window : number or str, optional
        In place of fading, count only the latest so many rows or so much time, to within a tenth.
    metric : {"euclidean", "manhattan", "chebyshev", "cosine", "haversine", "mahalanobis"}
    density : {"neighborhood", "leader"}
        A leader is dense by the weight within eps of it, or, as in the paper, by its own weight.
    max_leaders : int
        The bound on memory. On reaching it the lightest leaders are dropped, with one warning.
    sparse_weight : float, optional
        Leaders this light are pruned. By default, half the weight of the mean row.
    covariance : array of shape (columns, columns), optional
        For ``mahalanobis``. By default it is estimated from the first rows.
    scale : {"standard", "minmax"}, optional
        Put the columns on one scale, which is fixed from the first rows.
    valley : float, optional
        Part clusters that touch, where the density between two peaks dips by this share of the lower one.
        0.5 cuts bridges; 0.1 parts overlapping blobs, but also breaks up long shapes.
    label_all : bool
        Give every row its nearest cluster, however far. ``score_samples`` still tells the outliers.
    n_jobs : int
        Threads for reclustering and labelling; -1 is all cores.

    Attributes
    ----------
    labels_ : ndarray
        For the rows of the last ``fit`` or ``partial_fit``. Noise is -1.
    n_clusters_, clusters_, events_, leaders_, centres_
        Always up to date: reading one runs the offline phase if rows were learned since the last.
    eps_, min_weight_
        The values in force, which is of interest when they are "auto".
    """

    _persistence = persistence
    _fixed = tuple(Settings.__dataclass_fields__)
    _last_batch = ("labels_",)

    def __init__(
        self,
        eps: Any = "auto",
        min_weight: Any = "auto",
        half_life: Any = 10_000,
        window: Any = None,
        metric: str = "euclidean",
        density: str = "neighborhood",
        max_leaders: int = MAX_LEADERS,
        sparse_weight: float | None = None,
        covariance: Any = None,
        scale: str | None = None,
        valley: float | None = None,
        label_all: bool = False,
        n_jobs: int | None = -1,
    ) -> None:
        self.eps = eps
        self.min_weight = min_weight
        self.half_life = half_life
        self.window = window
        self.metric = metric
        self.density = density
        self.max_leaders = max_leaders
        self.sparse_weight = sparse_weight
        self.covariance = covariance
        self.scale = scale
        self.valley = valley
        self.label_all = label_all
        self.n_jobs = n_jobs

    def _new_engine(self, columns: list[str] | None) -> StreamEngine:
        return StreamEngine(Settings(*self._settings()), columns=columns)

    def _keep(self, engine: StreamEngine, **described: np.ndarray) -> Self:
        if engine is not vars(self).get("_engine"):  # a new model has read no files
            self._saved = Journal()
        return super()._keep(engine, **described)

    def __getstate__(self) -> dict[str, Any]:
        """A pickle holds the same state as a file does, so later versions can read it."""
        state = super().__getstate__()
        if "_engine" in state:
            state["_engine"] = state.pop("_saved").added_to(state["_engine"])
        return state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_engine" in state:
            self._saved = Journal.from_state(state["_engine"])

    def _save(self, path: str | os.PathLike[str], last_batch: dict[str, np.ndarray]) -> None:
        state = StoredStream(self._fitted(), self._saved).to_state()
        state.arrays |= last_batch
        save_state(state, path)

    def learn(self, X: Any, sample_weight: Any = None, times: Any = None) -> Self:
        """Take in rows, of shape (rows, columns), without labelling them. This is the fastest way in."""
        with self._lock:
            engine, coordinates = self._engine_and_rows(X)
            passed = engine.learn(coordinates, sample_weight, times)
            if engine is not vars(self).get("_engine"):
                self._keep(engine)
            warn_of_jumps(passed, engine.memory)
            return self

    def fit(self, X: Any, y: None = None, sample_weight: Any = None, times: Any = None) -> Self:
        """Forget everything, then ``partial_fit``."""
        return self._fit(X, sample_weight, times, afresh=True)

    def partial_fit(self, X: Any, y: None = None, sample_weight: Any = None, times: Any = None) -> Self:
        """Learn these rows and set ``labels_`` for them, at most one half-life of rows at a time."""
        return self._fit(X, sample_weight, times, afresh=False)

    def _fit(self, X: Any, weights: Any, times: Any, afresh: bool) -> Self:
        with self._lock:
            engine, coordinates = self._engine_and_rows(X, afresh, weights)
            result = engine.learn_and_label(coordinates, weights, times)
            self._keep(engine, labels_=result.labels)
            warn_of_jumps(result.passed, engine.memory)
            if afresh and (pending := pending_jump(engine.held, engine.memory)):  # no more rows may come
                warnings.warn(
                    f"row {len(coordinates) - len(engine.held.waiting.times)}: {pending}", stacklevel=3
                )
            return self

    def score_samples(self, X: Any) -> np.ndarray:
        """Minus each row's distance to the nearest dense leader, scaled so that below -1 is noise."""
        self._fitted()
        engine, coordinates = self._engine_and_rows(X)
        return engine.score(coordinates)[1]

    @property
    def leaders_(self) -> Table:
        """A row for each mini-micro leader: id, micro leader, weight, radius, whether dense, cluster, centre."""
        return self._fitted().leaders()

    @property
    def centres_(self) -> Table:
        """The paper's list of centres: the dense ones that the offline phase joined."""
        return self._fitted().centres()

    @property
    def eps_(self) -> float | str:
        return self._fitted().parameters()[0]

    @property
    def min_weight_(self) -> float:
        return self._fitted().parameters()[1]
