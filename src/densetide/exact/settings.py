"""What defines an exact model."""

import math
from dataclasses import dataclass, field
from typing import Any

import numpy as np

from densetide.core.metrics import Space, ball_of, check_metric
from densetide.core.units import WHOLE, plain_span, span_length
from densetide.dbscan.cores import UNWEIGHTED, Density, whole_weights
from densetide.index.distance import Ball


@dataclass
class Settings:
    """Checked when made, and never changed."""

    eps: Any
    min_samples: int
    space: Space
    window: Any = None
    keeps_times: bool = False  # even with no window, so that one can be added
    ball: Ball = field(init=False)

    def __post_init__(self) -> None:
        check_metric(self.space.metric)
        self.ball = ball_of(self.space.norm, self.space.radius(self.eps))
        self.eps = self.eps if isinstance(self.eps, str) else float(self.eps)
        if not isinstance(self.min_samples, WHOLE) or not 1 <= self.min_samples < 2**50:
            raise ValueError(f"min_samples must be a whole number of at least 1, not {self.min_samples!r}")
        self.min_samples = int(self.min_samples)
        self.window = None if self.window is None else plain_span(self.window, "window")

    @property
    def span(self) -> float | None:
        """How long rows stay; None if they have no times."""
        if self.window is None:
            return math.inf if self.keeps_times else None
        return span_length(self.window, "window")

    def density(self, weights: np.ndarray | None) -> Density:
        if weights is None:
            return Density(self.ball, UNWEIGHTED, self.min_samples)
        return Density(self.ball, *whole_weights(weights, float(self.min_samples)))

    def facts(self) -> dict[str, Any]:
        return {
            "eps": self.eps,
            "min_samples": self.min_samples,
            "metric": self.space.metric,
            "window": self.window,
        }

    def differences(self, other: "Settings") -> list[str]:
        """The settings that make two models' clusters incomparable. "1km" and "1000m" do not differ."""
        mine, theirs = self.facts(), other.facts()
        same = {"metric": mine["metric"] == theirs["metric"], "eps": self.ball == other.ball}
        same |= {"min_samples": self.min_samples == other.min_samples, "window": self.span == other.span}
        found = [f"{name} ({mine[name]} and {theirs[name]})" for name in same if not same[name]]
        scales = [
            {name: array.tolist() for name, array in each.space.arrays().items()} for each in (self, other)
        ]
        return found if scales[0] == scales[1] else [*found, "the scale of the columns"]
