"""Cluster a model's rows again under other settings. Cluster ids are carried over by the usual matching."""

from collections.abc import Callable
from dataclasses import dataclass, replace
from typing import Any

import numpy as np

from densetide.core.clock import Clock, check_clock
from densetide.core.metrics import Moments, Space
from densetide.exact.planning import NO_TIME, Plan, Window, plan_batch
from densetide.exact.settings import Settings
from densetide.exact.store import NOTHING, Store

OFF = "none"


@dataclass(frozen=True)
class Retuning:
    """None leaves a setting as it is. ``OFF`` removes the scale or the window."""

    eps: Any = None
    min_samples: int | None = None
    scale: str | None = None
    window: Any = None

    def __post_init__(self) -> None:
        if all(value is None for value in vars(self).values()):
            raise ValueError("give a setting to change: eps, min_samples, scale or window")

    def applied_to(self, settings: Settings, measure: Callable[[], list[Moments]]) -> Settings:
        """``measure`` is asked only for a new scale, which is fixed by the rows that the model has now."""
        space = settings.space
        if self.scale is not None:
            space = Space(space.metric)
            if self.scale != OFF:
                space.check_scale(self.scale)
                space = space.scaled_by(measure(), self.scale)
        window = settings.window if self.window is None else None if _is_off(self.window) else self.window
        return replace(
            settings,
            eps=settings.eps if self.eps is None else self.eps,
            min_samples=settings.min_samples if self.min_samples is None else self.min_samples,
            space=space,
            window=window,
        )

    @property
    def gives_window(self) -> bool:
        return self.window is not None and not _is_off(self.window)

    def scale_after(self, scale: str | None) -> str | None:
        return scale if self.scale is None else None if self.scale == OFF else self.scale


def _is_off(value: Any) -> bool:
    return isinstance(value, str) and value == OFF


def plan_retuning(
    store: Store, window: Window, clock: Clock | None, settings: Settings
) -> tuple[Store, Plan, Clock | None]:
    """A copy of the store under the new settings, with its old clusters; the rows that its window lets go."""
    snapshot, arriving = store.snapshot(), NOTHING.rows
    rows = snapshot.rows
    if settings.span is None:
        arriving, window, clock = replace(window.waiting, times=None), Window(), None
        rows = replace(rows, times=None)
    elif rows.times is None:
        if isinstance(settings.window, str) and len(rows):
            raise ValueError(
                f"the model has no times, so its window must be a number of rows, not {settings.window!r}"
            )
        rows = replace(rows, times=np.arange(1.0, len(rows) + 1))
        window, clock = (Window(float(len(rows))), "rows") if len(rows) else (Window(NO_TIME), None)
    elif clock and settings.window is not None:
        check_clock(clock, clock, settings.window, "window")
    if len(rows):
        settings.space.check(rows.coordinates)
    copy = Store.restore(settings, snapshot._replace(rows=rows), store.threads)
    arriving = replace(arriving, ids=copy.conform(arriving.ids))
    return copy, plan_batch(copy, arriving, None, False, window, clock != "rows"), clock
