"""The options that say which rows to cluster, and how they combine with those that a state remembers."""

from dataclasses import dataclass, fields, replace
from typing import Any, Self

from densetide.core.places import latitude_first
from densetide.io import Dialect, Layout
from densetide.io.header import fold


@dataclass(frozen=True)
class RowOptions:
    """None means not given."""

    id: str | None = None
    columns: str | None = None
    lat: str | None = None
    lon: str | None = None
    metric: str | None = None
    scale: str | None = None
    weight: str | None = None
    time: str | None = None
    op: str | None = None
    encoding: str | None = None
    decimal: str | None = None
    dates: str | None = None
    delimiter: str | None = None
    sheet: str | None = None
    format: str | None = None

    @classmethod
    def among(cls, values: dict[str, Any]) -> Self:
        """Pick these options out of a command's arguments."""
        given = {field.name: values.get(field.name) for field in fields(cls)}
        if not isinstance(columns := given["columns"], str | None):
            given["columns"] = ",".join(columns)
        return cls(**given)

    @property
    def coordinates(self) -> tuple[str, ...] | None:
        if (self.lat is None) != (self.lon is None) or (self.lat and self.columns):
            raise ValueError("give either --columns, or both --lat and --lon")
        if self.lat and self.lon:
            names: tuple[str, ...] = (self.lat, self.lon)
        elif self.columns:
            names = tuple(name.strip() for name in self.columns.split(",") if name.strip())
        else:
            return None
        if len(set(names)) < len(names):
            raise ValueError(f"a column is named twice among {', '.join(names)}")
        return names

    @property
    def first_metric(self) -> str:
        """The metric for a new model."""
        return self.metric or ("haversine" if self.lat else "euclidean")

    def columns_for(self, metric: str) -> list[str] | None:
        """The coordinates of a model that has not named its own, in the order in which the metric takes them."""
        if (names := self.coordinates) is None:
            return None
        return latitude_first(list(names)) if metric == "haversine" and not self.lat else list(names)

    def layout(self, stored: Layout | None = None, columns: list[str] | None = None) -> Layout:
        """The columns to read, given a model's own layout and coordinates, if it has them."""
        given = self.coordinates
        if given and columns and sorted(map(fold, given)) != sorted(map(fold, columns)):
            raise contradiction("--columns", ",".join(given), ",".join(columns))
        if self.lat and given and columns and fold(given[0]) != fold(columns[0]):
            raise contradiction("--lat", given[0], columns[0])
        if not (names := columns or self.columns_for(self.first_metric)):
            raise ValueError("name the columns to cluster: --columns A,B,... or --lat COL --lon COL")
        if stored is None:
            return Layout(tuple(names), self.id, self.weight, self.time, self.op)
        for name in ("id", "weight", "time"):
            if (value := getattr(self, name)) and fold(value) != fold(getattr(stored, name) or ""):
                raise contradiction(f"--{name}", value, getattr(stored, name))
        return replace(stored, columns=tuple(names), op=self.op or stored.op)

    def dialect(self, stored: Dialect | None = None) -> Dialect:
        """How files are written. What an earlier run was told holds until an option says otherwise."""
        given = {field.name: value for field in fields(Dialect) if (value := getattr(self, field.name))}
        return replace(stored or Dialect(), **given)


@dataclass(frozen=True)
class ModelOptions:
    """An exact model's. None means not given."""

    eps: Any = None
    min_samples: int | None = None
    window: Any = None
    keep_runs: int | None = None


def amount(text: Any) -> Any:
    """An option such as ``0.5`` as a number. ``500m``, ``30d`` and None stay as they are."""
    try:
        return float(text)
    except (TypeError, ValueError):
        return text


def contradiction(option: str, given: Any, stored: Any, retunable: bool = False) -> ValueError:
    made = f"without {option}" if stored is None or stored is False else f"with {option} {stored}"
    named = option if given is True else f"{option} {given}"
    retune = f"or change it and keep the cluster ids, with densetide retune {named}; " * retunable
    return ValueError(
        f"{named} contradicts the state, which was made {made}. Leave the option out; {retune}"
        "or, to rebuild with it, load all the data into a new state (cluster ids then start afresh)"
    )
