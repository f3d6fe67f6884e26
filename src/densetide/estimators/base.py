"""What the two estimators share."""

import os
import threading
import warnings
import weakref
from operator import attrgetter, is_
from types import ModuleType
from typing import Any, ClassVar, Self

import numpy as np
from sklearn.base import BaseEstimator, ClusterMixin
from sklearn.exceptions import NotFittedError

from densetide.core.events import Events
from densetide.core.places import swapped_places
from densetide.core.table import Table
from densetide.estimators.inputs import read_coordinates
from densetide.runtime.threads import count_threads

# Kept outside the estimators, whose attributes scikit-learn compares, copies and pickles.
_LOCKS: "weakref.WeakKeyDictionary[Clusterer, threading.RLock]" = weakref.WeakKeyDictionary()


def _same(first: tuple[Any, ...], second: tuple[Any, ...]) -> bool:
    """Every call asks, and the parameters are nearly always the very same objects."""
    return all(map(is_, first, second)) or all(map(np.array_equal, first, second))


class Clusterer(ClusterMixin, BaseEstimator):
    """A thin cover over an engine, which is made by the first call that brings rows.

    What a state file holds beside the engine, such as its history, is kept in ``_saved`` from ``load`` to ``save``.
    """

    _persistence: ModuleType  # the engine's module with ``to_state`` and ``from_state``
    _fixed: ClassVar[tuple[str, ...]]  # parameters that cannot change while the model holds rows
    _last_batch: ClassVar[tuple[str, ...]]  # attributes that describe the rows last fitted

    _fitted_with: tuple[Any, ...]
    metric: str
    n_jobs: int | None

    def _new_engine(self, columns: list[str] | None) -> Any:
        raise NotImplementedError

    @property
    def _lock(self) -> Any:
        return _LOCKS.get(self) or _LOCKS.setdefault(self, threading.RLock())

    def _engine_and_rows(self, X: Any, afresh: bool = False, weights: Any = None) -> tuple[Any, np.ndarray]:
        """The engine for these rows. A new one is kept only by ``_keep``, after the call succeeds."""
        engine = None if afresh else vars(self).get("_engine")
        coordinates, names = read_coordinates([] if X is None else X, engine and engine.columns, self.metric)
        count, width = coordinates.shape
        if afresh and not count:
            raise ValueError("fit needs at least 1 row, but found 0 sample(s)")
        if afresh and weights is not None and (given := np.asarray(weights)).size and not given.any():
            raise ValueError("sample_weight must not be all zero")
        if engine is None or (not engine.width and count):
            engine = self._new_engine(names)
        elif engine.width and not _same(self._settings(), self._fitted_with):
            raise ValueError("the parameters were changed after rows were added; call fit to start afresh")
        elif count and width != engine.width:
            name = type(self).__name__
            raise ValueError(
                f"X has {width} features, but {name} is expecting {engine.width} features as input"
            )
        engine.threads = count_threads(self.n_jobs)
        return engine, coordinates

    def _keep(self, engine: Any, **described: np.ndarray) -> Self:
        self.__dict__.update(described, _engine=engine, _fitted_with=self._settings())
        return self

    def _settings(self) -> tuple[Any, ...]:
        return attrgetter(*self._fixed)(self)

    def _fitted(self) -> Any:
        if "_engine" not in vars(self):
            raise NotFittedError(f"this {type(self).__name__} has no rows yet; call fit or partial_fit first")
        return self._engine

    def __sklearn_is_fitted__(self) -> bool:
        return "_engine" in vars(self)

    @property
    def n_features_in_(self) -> int:
        return self._fitted().width

    @property
    def feature_names_in_(self) -> np.ndarray:
        if not self._fitted().columns:
            raise AttributeError("feature_names_in_")
        return np.array(self._engine.columns, object)

    @property
    def n_clusters_(self) -> int:
        """How many clusters there are now."""
        return len(self._fitted().cluster_sizes()[0])

    @property
    def clusters_(self) -> Table:
        """A row for each cluster: its id, size or weight, when it was born, its centre and its extent."""
        return self._fitted().clusters()

    @property
    def events_(self) -> Events:
        """What the latest change did to the clusters."""
        return self._fitted().events

    def predict(self, X: Any) -> np.ndarray:
        """The cluster that each row falls in, or -1 for noise. The model learns nothing from them."""
        self._fitted()
        engine, coordinates = self._engine_and_rows(X)
        return engine.predict(coordinates)

    def plot(self, changes: Any = None) -> Any:
        """The clusters as an interactive picture, for a notebook. It needs the ``report`` extra.

        Given the ``Changes`` of the latest batch, it also shows the old clusters and the batch's own.
        """
        from densetide.report import plot

        return plot(self._fitted(), changes, vars(self).get("_saved"))

    def save(self, path: str | os.PathLike[str]) -> None:
        """Write the model to a file that ``densetide.load`` and the command line can open."""
        with self._lock:
            self._save(
                path, {f"last_{name}": vars(self)[name] for name in self._last_batch if name in vars(self)}
            )

    def _save(self, path: str | os.PathLike[str], last_batch: dict[str, np.ndarray]) -> None:
        raise NotImplementedError

    @classmethod
    def _loaded(cls, engine: Any, arrays: dict[str, np.ndarray], latitude_given: bool) -> Self:
        if swapped := swapped_places(engine.settings.space.metric, engine.columns, latitude_given):
            warnings.warn(swapped, stacklevel=3)
        described = {name: arrays[f"last_{name}"] for name in cls._last_batch if f"last_{name}" in arrays}
        return cls(**engine.settings.facts())._keep(engine, **described)

    def __getstate__(self) -> dict[str, Any]:
        state = dict(super().__getstate__())
        return state | {"_engine": self._persistence.to_state(self._engine)} if "_engine" in state else state

    def __setstate__(self, state: dict[str, Any]) -> None:
        super().__setstate__(state)
        if "_engine" in state:
            self._engine: Any = self._persistence.from_state(state["_engine"])
