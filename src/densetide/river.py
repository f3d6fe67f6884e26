"""LeaDenStream for river pipelines. It needs the ``river`` extra."""

import math
from collections.abc import Hashable
from typing import TYPE_CHECKING, Any

import numpy as np

from densetide.core.clock import read_times
from densetide.core.errors import import_extra
from densetide.estimators import stream
from densetide.stream.engine import StreamEngine
from densetide.stream.settings import MAX_LEADERS

if TYPE_CHECKING:
    from river.base import Clusterer
else:
    Clusterer = import_extra("river.base", "river").Clusterer

_WAITING = 512  # rows held back, so that one kernel call serves many
_LAG = 32


class LeaDenStream(Clusterer):
    """``densetide.LeaDenStream``, one row at a time. The parameters are the same.

    The first row fixes the features: each later row must have them all, and other keys are ignored.
    They are taken in the order of their names, which puts a latitude before a longitude.
    """

    metric: str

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
    ) -> None:
        parameters = {name: value for name, value in locals().items() if name in stream.LeaDenStream._fixed}
        vars(self).update(parameters)
        self._model = stream.LeaDenStream(**parameters, n_jobs=1).learn([])
        self._features: list[Hashable] = []
        self._waiting: list[tuple[list[float], float, Any]] = []
        self._time_type: type | None = None

    @property
    def model(self) -> stream.LeaDenStream:
        """The model with every row learned: for ``clusters_``, ``events_``, ``save`` and the rest."""
        self._flush()
        return self._model

    def _flush(self) -> None:
        if self._waiting:
            rows, weights, times = zip(*self._waiting, strict=True)
            self._model.learn(np.array(rows), weights, None if times[0] is None else times)
            self._waiting = []

    @property
    def n_clusters(self) -> int:
        return self.model.n_clusters_

    def learn_one(self, x: dict[Hashable, Any], t: Any = None, w: float = 1.0) -> None:
        """Learn a row with time ``t`` and weight ``w``. A bad row raises at once and changes nothing."""
        features = self._features or self._name_features(x)
        row = self._read(x, features)
        if type(t) is self._time_type and self._is_plain(row, t, w):
            self._waiting.append((row, w, t))
            if len(self._waiting) >= _WAITING:
                self._flush()
        else:
            self.model.learn(np.array([row]), w, None if t is None else [t])
            self._model._fitted().columns = [str(name) for name in features]
            self._features, self._time_type = features, type(t)

    def _is_plain(self, row: list[float], t: Any, w: float) -> bool:
        """Whether a row is so plainly valid that its full check can wait."""
        size = sum(map(abs, row))
        if self.metric == "haversine":
            size = 0.0 if abs(row[0]) <= 90 and abs(row[1]) <= 360 else np.inf
        finite = not isinstance(t, float | np.floating) or math.isfinite(t)
        return size < 1e100 and 0 <= w < 1e100 and t == t and finite and (size > 0 or self.metric != "cosine")

    def predict_one(self, x: dict[Hashable, Any]) -> int:
        """The row's cluster, or -1 for noise and before anything is learned.

        A row inside a cluster is answered without reclustering while at most 32 rows, spanning at
        most a twentieth of the half-life, have been learned since. Noise is always checked afresh.
        """
        if not self._features:
            return -1
        engine, row = self._model._fitted(), np.array([self._read(x, self._features)])
        if self._waiting and self._is_recent(engine) and (label := int(engine.predict(row)[0])) >= 0:
            return label
        self._flush()
        return int(engine.predict(row)[0])

    def _is_recent(self, engine: StreamEngine) -> bool:
        if len(self._waiting) > _LAG or not engine.memory or engine.memory.first_rows is not None:
            return False
        elapsed: float = len(self._waiting)
        if self._waiting[0][2] is not None:
            latest = read_times([max(time for _, _, time in self._waiting)], 1)[0]
            elapsed = (latest - engine.memory.leaders.head["now"])[0]
        return elapsed <= engine.settings.span / 20

    def score_one(self, x: dict[Hashable, Any]) -> float:
        """The distance to the nearest dense leader, in units of eps: as in river, higher is more anomalous."""
        return (
            0.0 - float(self.model.score_samples([self._read(x, self._features)])[0])
            if self._features
            else 0.0
        )

    def _name_features(self, x: dict[Hashable, Any]) -> list[Hashable]:
        names = sorted(
            x, key=lambda name: (0, name, "") if isinstance(name, int) else (1, 0, str(name).lower())
        )
        if self.metric == "haversine" and not (len(names) == 2 and "lat" in str(names[0]).lower()):
            return list(x)  # names that do not say which is which: latitude comes first
        return names

    @staticmethod
    def _read(x: dict[Hashable, Any], features: list[Hashable]) -> list[float]:
        row = []
        for name in features:
            try:
                row.append(float(x[name]))
            except KeyError:
                raise ValueError(f"the row lacks the feature {name!r}; the model uses {features}") from None
            except (TypeError, ValueError):
                raise TypeError(f"the feature {name!r} is not a number: {x[name]!r}") from None
        return row

    def _unit_test_skips(self) -> set[str]:
        """A distance needs the same features in every row."""
        return {
            "check_emerging_features",
            "check_disappearing_features",
            "check_radically_disappearing_features",
        }
