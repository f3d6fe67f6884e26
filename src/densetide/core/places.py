"""Which of two columns is the latitude, by their names."""

import re
from collections.abc import Hashable
from typing import TypeVar

Name = TypeVar("Name", bound=Hashable)

#: Patterns for the words of a name, and how far each says latitude (above 0) or longitude (below).
_HINTS = (
    (r"latitud|breite|\blat\b|\blat(deg|dd)\b|[a-z]lat$", 2),
    (r"longitud|laenge|länge|\b(lon|lng|long)\b|\b(lon|long)(deg|dd)\b|[a-z](lon|lng|long)$", -2),
    (r"\by(coord\w*)?\b|\bnorth(ing)?\b", 1),
    (r"\bx(coord\w*)?\b|\beast(ing)?\b", -1),
)


def _leaning(name: Hashable) -> int:
    words = re.sub(r"(?<=[a-z])(?=[A-Z])|[\W\d_]+", " ", str(name)).lower().strip()
    return sum(weight for pattern, weight in _HINTS if re.search(pattern, words))


def latitude_first(names: list[Name]) -> list[Name]:
    """Names such as ``lon, lat`` or ``x, y`` turned round. Others stay as they are."""
    return names[::-1] if len(names) == 2 and _leaning(names[0]) < _leaning(names[1]) else names


def swapped_places(metric: str, columns: list[str] | None, latitude_given: bool) -> str | None:
    """What to say of a stored model that takes a longitude for the latitude, unless the user said to."""
    if metric != "haversine" or not columns or latitude_given or latitude_first(columns) == columns:
        return None
    return (
        f"this model reads {columns[0]!r} as the latitude and {columns[1]!r} as the longitude. If those are "
        "swapped, its distances are wrong: load the data into a new state"
    )
