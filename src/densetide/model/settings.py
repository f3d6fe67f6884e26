"""What a model was made with, and the one check of a command's options against that."""

from dataclasses import asdict, dataclass, replace
from typing import Any

import numpy as np

from densetide.core.metrics import Space
from densetide.core.state import require
from densetide.core.units import WHOLE, span_length
from densetide.exact.settings import Settings as Clustering
from densetide.io import Dialect, Layout
from densetide.model.options import ModelOptions, RowOptions, amount, contradiction

DEFAULT_MIN_SAMPLES = 5
DEFAULT_KEEP_RUNS = 30
_REMEMBERED = ("encoding", "decimal", "dates")


@dataclass(frozen=True)
class Reading:
    """How a model's rows are read, for either engine. One that was saved from Python has no layout yet."""

    layout: Layout | None = None
    dialect: Dialect = Dialect()  # noqa: RUF009
    latitude_given: bool = False  # with --lat, so the columns' names are not doubted
    unended: bool = False  # whether the last input had no final newline

    def reconcile(self, given: RowOptions, metric: str, columns: list[str] | None) -> "Reading":
        """``columns`` are the model's own, if it has them. Options on how files are written may change."""
        layout = given.layout(self.layout, columns or given.columns_for(metric))
        return Reading(
            layout, given.dialect(self.dialect), self.latitude_given or bool(given.lat), self.unended
        )

    def facts(self) -> dict[str, Any]:
        return {
            "layout": self.layout and asdict(self.layout),
            "dialect": {name: getattr(self.dialect, name) for name in _REMEMBERED},
            "latitude_given": self.latitude_given,
            "unended": self.unended,
        }

    @classmethod
    def from_facts(cls, facts: dict[str, Any]) -> "Reading":
        layout = facts.get("layout")
        if layout is not None:
            _require_names(
                [*layout["columns"], *(layout.get(role) or "" for role in ("id", "op", "time", "weight"))]
            )
        return cls(
            layout and Layout(**layout | {"columns": tuple(layout["columns"])}),
            Dialect(**facts.get("dialect", {})),
            facts.get("latitude_given", False),
            facts.get("unended", False),
        )


@dataclass(frozen=True)
class Settings:
    """An exact model's."""

    clustering: Clustering
    columns: list[str] | None = None
    reading: Reading = Reading()
    scale: str | None = None
    undecided: bool = False  # eps is a stand-in, until the first rows come
    min_samples_given: bool = True
    keep_runs: int = DEFAULT_KEEP_RUNS

    @classmethod
    def first(cls, rows: RowOptions, model: ModelOptions) -> "Settings":
        """For a new model."""
        space = Space(rows.first_metric)
        space.check_scale(rows.scale)
        clustering = Clustering(
            space.eps(1e-3), DEFAULT_MIN_SAMPLES, space, keeps_times=rows.time is not None
        )
        return cls(clustering, scale=rows.scale, undecided=True, min_samples_given=False).reconcile(
            rows, model
        )

    def reconcile(self, rows: RowOptions, model: ModelOptions) -> "Settings":
        """These settings, with what the options may add. An option that contradicts them is refused."""
        given = {"eps": amount(model.eps), "min_samples": model.min_samples, "window": amount(model.window)}
        given = {name: value for name, value in given.items() if value is not None}
        settings, space = self, self.clustering.space
        if self.undecided:
            settings = replace(
                self,
                clustering=replace(self.clustering, **given),
                undecided=model.eps is None,
                min_samples_given=self.min_samples_given or model.min_samples is not None,
            )
        replace(self.clustering, **given)  # a value that is no setting at all gets its own error
        refuse_contradictions(
            given | {"metric": rows.metric, "scale": rows.scale}, settings.shown(), space, _RETUNE
        )
        reading = self.reading.reconcile(rows, space.metric, self.columns)
        assert reading.layout
        return replace(settings, columns=list(reading.layout.columns), reading=reading).keeping(
            model.keep_runs
        )

    def keeping(self, runs: int | None) -> "Settings":
        if runs is not None and not (isinstance(runs, WHOLE) and runs >= 1):
            raise ValueError(f"--keep-runs must be a whole number of at least 1, not {runs!r}")
        return self if runs is None else replace(self, keep_runs=int(runs))

    @property
    def layout(self) -> Layout:
        assert self.reading.layout, "reconcile gives it"
        return self.reading.layout

    def shown(self) -> dict[str, Any]:
        """As ``info`` and a summary show them."""
        id = self.reading.layout and self.reading.layout.id
        own = {"scale": self.scale, "columns": self.columns, "id": id, "keep_runs": self.keep_runs}
        return self.clustering.facts() | own

    def facts(self) -> dict[str, Any]:
        own = {name: getattr(self, name) for name in ("undecided", "min_samples_given")}
        return self.shown() | self.reading.facts() | own | {"keeps_times": self.clustering.keeps_times}

    @classmethod
    def from_facts(cls, facts: dict[str, Any], arrays: dict[str, np.ndarray]) -> "Settings":
        space = Space.from_arrays(facts["metric"], arrays)
        clustering = Clustering(
            facts["eps"], facts["min_samples"], space, facts["window"], facts["keeps_times"]
        )
        own = (facts[name] for name in ("scale", "undecided", "min_samples_given", "keep_runs"))
        _require_names(facts["columns"] or [])
        return cls(clustering, facts["columns"], Reading.from_facts(facts), *own)


def _require_names(columns: list[Any]) -> None:
    require(all(isinstance(name, str) for name in columns), "the columns")


_RETUNE = ("eps", "min_samples", "scale", "window")


def refuse_contradictions(
    given: dict[str, Any], stored: dict[str, Any], space: Space, retunable: tuple[str, ...] = ()
) -> None:
    """For either engine. None is not given; 1km is 1000m, and 1d is 24h."""

    def meaning(name: str, value: Any) -> Any:
        if value is None or value == "auto":
            return value
        if name in ("half_life", "window"):
            return span_length(value, name)
        return space.radius(value) if name == "eps" else value

    for name, value in given.items():
        if value is not None and meaning(name, value) != meaning(name, stored[name]):
            raise contradiction(f"--{name.replace('_', '-')}", value, stored[name], name in retunable)
