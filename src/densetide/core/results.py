"""The base of what commands return."""

from dataclasses import dataclass, fields
from datetime import datetime
from typing import Any


@dataclass(frozen=True, eq=False)
class Result(dict[str, Any]):
    """A dataclass that is also the dictionary that ``--json`` prints: ``facts.rows``, or ``facts["rows"]``."""

    def __post_init__(self) -> None:
        self.update({field.name: _plain(getattr(self, field.name)) for field in fields(self)})


def _plain(value: Any) -> Any:
    if isinstance(value, datetime):
        return value.isoformat()
    if isinstance(value, list):
        return [_plain(item) for item in value]
    return value._asdict() if hasattr(value, "_asdict") else value
