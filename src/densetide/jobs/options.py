"""The options that say which rows to cluster, and how they combine with those that a state remembers."""

from dataclasses import asdict, dataclass, fields, replace
from typing import Any, Self

from densetide.core.places import latitude_first
from densetide.io import Dialect, Layout
from densetide.io.header import fold

_REMEMBERED = ("encoding", "decimal", "dates")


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
        return cls(**{field.name: values.get(field.name) for field in fields(cls)})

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

    def layout(self, notes: dict[str, Any], columns: list[str] | None = None) -> Layout:
        """The columns to read. ``notes`` are a state's, and ``columns`` its model's, if it has them."""
        stored, given = notes.get("layout"), self.coordinates
        if given and columns and sorted(map(fold, given)) != sorted(map(fold, columns)):
            raise contradiction("--columns", ",".join(given), ",".join(columns))
        if self.lat and given and columns and fold(given[0]) != fold(columns[0]):
            raise contradiction("--lat", given[0], columns[0])
        if not (names := columns or self.columns_for(self.first_metric)):
            raise ValueError("name the columns to cluster: --columns A,B,... or --lat COL --lon COL")
        if stored is None:
            return Layout(tuple(names), self.id, self.weight, self.time, self.op)
        for name in ("id", "weight", "time"):
            if (value := getattr(self, name)) and fold(value) != fold(stored[name] or ""):
                raise contradiction(f"--{name}", value, stored[name])
        return Layout(tuple(names), stored["id"], stored["weight"], stored["time"], self.op or stored["op"])

    def dialect(self, notes: dict[str, Any]) -> Dialect:
        """How files are written. What an earlier run was told holds until an option says otherwise."""
        given = {field.name: value for field in fields(Dialect) if (value := getattr(self, field.name))}
        return replace(Dialect(**notes.get("dialect", {})), **given)


def remember(layout: Layout, dialect: Dialect) -> dict[str, Any]:
    """The notes that let a later run do without these options."""
    return {"layout": asdict(layout), "dialect": {name: getattr(dialect, name) for name in _REMEMBERED}}


def amount(text: Any) -> Any:
    """An option such as ``0.5`` as a number. ``500m``, ``30d`` and None stay as they are."""
    try:
        return float(text)
    except (TypeError, ValueError):
        return text


def contradiction(option: str, given: Any, stored: Any) -> ValueError:
    made = f"without {option}" if stored is None or stored is False else f"with {option} {stored}"
    named = option if given is True else f"{option} {given}"
    return ValueError(
        f"{named} contradicts the state, which was made {made}. Leave the option out; "
        "or, to rebuild with it, load all the data into a new state (cluster ids then start afresh)"
    )
