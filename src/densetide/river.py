"""LeaDenStream for river pipelines. It needs the ``river`` extra."""

import math
from collections.abc import Hashable
from datetime import date
from typing import TYPE_CHECKING, Any

import numpy as np

from densetide.core.errors import import_extra
from densetide.core.places import latitude_first
from densetide.core.weights import HEAVIEST
from densetide.estimators import stream
from densetide.stream.backlog import LONGEST, Backlog
from densetide.stream.offline import NO_CLUSTER_SCORE, Centres
from densetide.stream.settings import MAX_LEADERS

if TYPE_CHECKING:
    from river.base import Clusterer
else:
    Clusterer = import_extra("river.base", "river").Clusterer


_LAST_PLAIN_YEAR = 8000  # later dates may be placeholders
_NANOSECONDS = np.dtype("datetime64[ns]")


def _is_plain_time(time: Any) -> bool:
    """Whether a time is so plainly valid that it needs no full check."""
    if isinstance(time, np.datetime64):
        plain = time.item()
        if not isinstance(plain, date):  # NaT, a year past 9999, or nanoseconds, which end in 2262
            return plain is not None and time.dtype == _NANOSECONDS
        time = plain
    if isinstance(time, date):
        return time.year < _LAST_PLAIN_YEAR  # that of pandas' NaT is NaN
    return math.isfinite(time)


class LeaDenStream(Clusterer):
    """``densetide.LeaDenStream``, one row at a time. The parameters are the same.

    The first row fixes the features: each later row must have them all, and other keys are ignored.
    They are taken in the order of their names; with ``haversine``, the names say which is the latitude.
    """

    metric: str
    scale: str | None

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
    ) -> None:
        parameters = {name: value for name, value in locals().items() if name in stream.LeaDenStream._fixed}
        vars(self).update(parameters)
        self._model = stream.LeaDenStream(**parameters, n_jobs=1).learn([])
        self._features: list[Hashable] = []
        self._backlog = Backlog()
        self._time_type: type | None = None

    @property
    def model(self) -> stream.LeaDenStream:
        """The model with every row learned: for ``clusters_``, ``events_``, ``save`` and the rest."""
        self._backlog.flush(self._model._engine)
        return self._model

    @property
    def n_clusters(self) -> int:
        return self.model.n_clusters_

    def learn_one(self, x: dict[Hashable, Any], t: Any = None, w: float = 1.0) -> None:
        """Learn a row with time ``t`` and weight ``w``. A bad row raises at once and changes nothing."""
        features = self._features or self._name_features(x)
        row = self._read(x, features)
        if (
            type(t) is self._time_type
            and (t is None or _is_plain_time(t))
            and 0 <= w < HEAVIEST
            and self._is_plain(row)
        ):
            if self._backlog.add(row, w, t) >= LONGEST:
                self._backlog.flush(self._model._engine)
        else:
            self.model.learn(np.array([row]), w, None if t is None else [t])
            self._model._engine.columns = [str(name) for name in features]
            self._features, self._time_type = features, type(t)

    def _is_plain(self, row: list[float]) -> bool:
        """Whether a row is so plainly valid that it needs no full check."""
        if self.metric == "haversine":
            return abs(row[0]) <= 90 and abs(row[1]) <= 360
        size = math.hypot(*row)
        return size < 1e100 and (self.metric != "cosine" or (size > 0 and self.scale is None))

    def predict_one(self, x: dict[Hashable, Any]) -> int:
        """The row's cluster, or -1 for noise and before anything is learned.

        While questions and learning take turns, an answer may overlook the latest rows: at most 128,
        a twentieth of all rows, and a tenth of the half-life. It overlooks none if they gather where it
        found noise, or if no row was learned since the last question.
        """
        return self._answer(x)[0] if self._features else -1

    def score_one(self, x: dict[Hashable, Any]) -> float:
        """Minus ``score_samples``: as in river, higher is more anomalous. It is as fresh as ``predict_one``."""
        if not self._features:
            return -NO_CLUSTER_SCORE
        _, centres, point = self._answer(x)
        return 0.0 - float(centres.score(point, 1)[1][0])

    def _answer(self, x: dict[Hashable, Any]) -> tuple[int, Centres, np.ndarray]:
        engine, row = self._model._engine, self._read(x, self._features)
        coordinates = np.array(row, ndmin=2)
        if not self._is_plain(row):
            engine.space.check(coordinates, engine.columns)
        return self._backlog.answer(engine, coordinates)

    def _name_features(self, x: dict[Hashable, Any]) -> list[Hashable]:
        names = sorted(
            x, key=lambda name: (0, name, "") if isinstance(name, int) else (1, 0, str(name).lower())
        )
        return latitude_first(list(x)) if self.metric == "haversine" else names

    @staticmethod
    def _read(x: dict[Hashable, Any], features: list[Hashable]) -> list[float]:
        try:
            return [float(x[name]) for name in features]
        except KeyError as error:
            raise ValueError(f"the row lacks the feature {error}; the model uses {features}") from None
        except (TypeError, ValueError):
            for name in features:
                try:
                    float(x[name])
                except (TypeError, ValueError):
                    raise TypeError(f"the feature {name!r} is not a number: {x[name]!r}") from None
            raise

    def _unit_test_skips(self) -> set[str]:
        """A distance needs the same features in every row."""
        return {
            "check_emerging_features",
            "check_disappearing_features",
            "check_radically_disappearing_features",
        }
