"""Matching the names that the user gave to the names in a file."""

import unicodedata
from collections.abc import Sequence

from densetide.io.limits import MAX_COLUMNS


class MissingColumnsError(ValueError):
    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = list(missing)


def fold(name: str) -> str:
    """A name without the differences that people do not see or mean."""
    plain = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("_", " ")
    return " ".join(plain.casefold().split()).lstrip("# ") or name.strip()


def match_columns(found: Sequence[str], names: Sequence[str], place: str) -> dict[str, int]:
    """The position of each name that is there. An exact match beats a loose one."""
    if len(found) > MAX_COLUMNS:
        raise ValueError(f"{place}: more than {MAX_COLUMNS:,} columns")
    exact: dict[str, list[int]] = {}
    loose: dict[str, list[int]] = {}
    for index, name in enumerate(found):
        exact.setdefault(name, []).append(index)
        loose.setdefault(fold(name), []).append(index)
    hits = {name: exact.get(name) or loose.get(fold(name), []) for name in names}
    if all(hits.values()):
        for name, indices in hits.items():
            if len(indices) > 1:
                first, second = (index + 1 for index in indices[:2])
                raise ValueError(f"{place}: columns {first} and {second} are both named {name!r}; rename one")
    return {name: indices[0] for name, indices in hits.items() if indices}


def describe_missing(found: Sequence[str], missing: Sequence[str]) -> str:
    named = [name for name in found if name.strip()]
    listed = ", ".join(repr(name[:60]) for name in named[:50]) + (", ..." if len(named) > 50 else "")
    message = f"no column {', '.join(map(repr, missing))}; the columns found are: {listed or 'none'}"
    if any("\ufffd" in name or "\0" in name for name in named):
        return f"{message}. The text is not UTF-8: give --encoding, such as cp1252 or utf-16"
    return message


def require_columns(found: Sequence[str], names: Sequence[str], place: str) -> dict[str, int]:
    positions = match_columns(found, names, place)
    if missing := [name for name in names if name not in positions]:
        raise MissingColumnsError(f"{place}: {describe_missing(found, missing)}", missing)
    return positions


class HeaderSearch:
    """The header is the first row that holds every name. The nearest miss explains a failure."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self.names = names
        self._score = (-1, 0)
        self._miss = (source, list[str](), list(names))

    def offer(self, cells: list[str], place: str) -> dict[str, int] | None:
        positions = match_columns(cells, self.names, place)
        if len(positions) == len(self.names):
            return positions
        score = (len(positions), len(cells) if any(cells) else 0)
        if score > self._score:
            self._score = score
            self._miss = (place, cells, [name for name in self.names if name not in positions])
        return None

    def failure(self, hint_if_unsplit: str = "") -> MissingColumnsError:
        place, cells, missing = self._miss
        hint = hint_if_unsplit if len(cells) == 1 else ""
        return MissingColumnsError(f"{place}: {describe_missing(cells, missing)}{hint}", missing)
