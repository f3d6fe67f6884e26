"""What defines a stream model: the user's settings, and what was chosen for those left open."""

import math
from dataclasses import asdict, dataclass
from functools import cached_property
from typing import Any, NamedTuple

import numpy as np

from densetide.core.metrics import METRICS, Space, ball_of, check_metric
from densetide.core.units import REAL, WHOLE, plain_span, positive, span_length
from densetide.stream.leaders import PANES, Leaders, Rules, empty_leaders
from densetide.stream.offline import Request

AUTO = "auto"
MAX_LEADERS = 50_000
MINI_RADIUS = 0.5  # of eps
_METRICS = (*METRICS, "mahalanobis")
_SPACES = {metric: Space(metric) for metric in _METRICS}


class Choice(NamedTuple):
    """The settings in force. An automatic ``min_weight`` grows with the weight held, by ``share``."""

    space: Space
    radius: float
    min_weight: float
    share: float = 0.0
    noise: float = 1.0  # if anything was chosen: the shares of the first rows that were noise,
    largest: float = 1.0  # and in the largest cluster


@dataclass
class Settings:
    """Checked when made, and never changed."""

    eps: Any = AUTO
    min_weight: Any = AUTO
    half_life: Any = 10_000
    window: Any = None
    metric: str = "euclidean"
    density: str = "neighborhood"
    max_leaders: int = MAX_LEADERS
    sparse_weight: float | None = None
    covariance: Any = None
    scale: str | None = None
    valley: float | None = None
    label_all: bool = False

    def __post_init__(self) -> None:
        check_metric(self.metric, _METRICS)
        space = self.space
        space.check_scale(self.scale)
        if not (isinstance(self.eps, str) and self.eps == AUTO):
            space.radius(self.eps)
            self.eps = self.eps if isinstance(self.eps, str) else float(self.eps)
        if not (isinstance(self.min_weight, str) and self.min_weight == AUTO):
            self.min_weight = positive(self.min_weight, "min_weight")
        if self.window is not None:
            self.window = plain_span(self.window, "window")
        if self.window is None or self.half_life is not None:
            self.half_life = plain_span(self.half_life, "half_life")
        if self.density not in ("neighborhood", "leader"):
            raise ValueError(f'density must be "neighborhood" or "leader", not {self.density!r}')
        if self.valley is not None:
            if not isinstance(self.valley, REAL) or not 0 < float(self.valley) < 1:
                raise ValueError(
                    f"valley must be a share above 0 and below 1, such as 0.5, not {self.valley!r}"
                )
            if self.density == "leader":
                raise ValueError('valley is only for density="neighborhood"')
            self.valley = float(self.valley)
        if not isinstance(self.label_all, (bool, np.bool_)):
            raise ValueError(f"label_all must be True or False, not {self.label_all!r}")
        self.label_all = bool(self.label_all)
        if not isinstance(self.max_leaders, WHOLE) or not 2 <= self.max_leaders <= 10**8:
            raise ValueError(
                f"max_leaders must be a whole number from 2 to 100,000,000, not {self.max_leaders!r}"
            )
        self.max_leaders = int(self.max_leaders)
        if self.sparse_weight is not None:
            self.sparse_weight = positive(self.sparse_weight, "sparse_weight")
            if not isinstance(self.min_weight, str) and self.sparse_weight >= self.min_weight:
                raise ValueError("sparse_weight must be below min_weight")
        if self.covariance is not None:
            matrix = np.asarray(self.covariance, np.float64)
            if self.metric != "mahalanobis":
                raise ValueError('covariance is only for metric="mahalanobis"')
            if matrix.ndim != 2 or matrix.shape != matrix.T.shape or not np.allclose(matrix, matrix.T):
                raise ValueError("covariance must be a square, symmetric matrix of numbers")
            space.whitened_by(matrix)
            self.covariance = matrix.tolist()

    @property
    def space(self) -> Space:
        """Before any scale or whitening."""
        return _SPACES[self.metric]

    @property
    def memory(self) -> tuple[float | str, str]:
        """The window or the half-life, whichever is in force, and its name."""
        return (self.half_life, "half_life") if self.window is None else (self.window, "window")

    @cached_property
    def span(self) -> float:
        return span_length(*self.memory)

    def rules(self, choice: Choice) -> Rules:
        """The paper prunes as often as a dense leader can fade to a sparse one.

        Under the neighbourhood rule no leader is dense on its own, so the gap is one half-life.
        """
        gap = span = self.span
        norm = choice.space.norm
        if self.window is not None:
            gap /= PANES
        elif self.density == "leader":
            gap *= min(max(math.log2(choice.min_weight / (self.sparse_weight or 0.5)), 0.25), 64)
        return Rules(
            micro=ball_of(norm, choice.radius),
            mini=ball_of(norm, choice.radius * MINI_RADIUS),
            half_life=span if self.window is None else math.inf,
            gap=gap,
            sparse=self.sparse_weight or -1.0,
            dense=choice.min_weight,
            max_leaders=self.max_leaders,
        )

    def empty_leaders(self, columns: int) -> Leaders:
        width, layers = 3 if self.metric == "haversine" else columns, 1 if self.window is None else 1 + PANES
        return empty_leaders(width, layers, width if self.metric == "mahalanobis" else 1)

    def request(self, choice: Choice, min_weight: float, fading: float) -> Request:
        norm = choice.space.norm
        return Request(self.density, choice.radius, norm, min_weight, fading, self.valley, self.label_all)

    def facts(self) -> dict[str, Any]:
        return asdict(self)
