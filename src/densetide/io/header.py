"""Matching the names that the user gave to the names in a file."""

import re
import unicodedata
from collections.abc import Sequence

from densetide.io.limits import MAX_COLUMNS

_NUMBER = re.compile(r"\s*[+\-\u2212]?[.,]?\d[\d.,'\s]*([eE][+-]?\d+)?\s*")
_NO_HEADER = ". Those look like values, so the file has no header: add a first line that names the columns"


class MissingColumnsError(ValueError):
    def __init__(self, message: str, missing: Sequence[str] = ()) -> None:
        super().__init__(message)
        self.missing = list(missing)


def fold(name: str) -> str:
    """A name without the differences that people do not see or mean."""
    plain = unicodedata.normalize("NFKC", name).replace("\ufeff", "").replace("_", " ")
    return " ".join(plain.casefold().split()).lstrip("# ") or name.strip()


def is_number(cell: str) -> bool:
    """By its look, with any decimal mark."""
    return bool(_NUMBER.fullmatch(cell))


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


def _counts_columns(cells: list[str]) -> bool:
    """Whether the numbers go up by one, as do years and the 0, 1, 2 that pandas writes."""
    numbers = [cell.strip() for cell in cells if is_number(cell)]
    first = int(numbers[0]) if numbers and numbers[0].isdecimal() else 0
    return numbers == [str(first + step) for step in range(len(numbers))]


class HeaderSearch:
    """The header is the first row that holds every name. The nearest miss explains a failure."""

    def __init__(self, names: Sequence[str], source: str) -> None:
        self.names = names
        self._score = (-1, 0)
        self._miss = (source, list[str](), list(names))
        self._names_are_numbers = all(map(is_number, names))
        self._above: list[list[str]] = []

    def start_table(self) -> None:
        self._above.clear()

    def offer(self, cells: list[str], place: str) -> dict[str, int] | None:
        is_data = self._names_are_numbers and self._is_data(cells)
        positions = {} if is_data else match_columns(cells, self.names, place)
        if len(positions) == len(self.names):
            if self._follows_data(cells, positions):
                raise ValueError(f"{place}: the header is here, below rows of data; move it to the top")
            return positions
        self._above.append(cells)
        score = (len(positions), len(cells) if any(cells) else 0)
        if score > self._score:
            self._score = score
            self._miss = (place, cells, [name for name in self.names if name not in positions])
        return None

    def _follows_data(self, cells: list[str], positions: dict[str, int]) -> bool:
        """As after ``sort``. The rows above would be passed over as titles."""
        above = [row for row in self._above if len(row) == len(cells) and any(row)]
        counts = [sum(is_number(row[index]) for index in positions.values()) for row in above]
        return len(above) > 1 and min(counts) > 1

    def _is_data(self, cells: list[str]) -> bool:
        """Names such as 1 and 2 are also values, and may be meant as the places of columns."""
        named = [index for index, cell in enumerate(cells) if cell.strip() in self.names]
        if not named:
            return False
        above = [row for row in self._above if len(row) == len(cells)]
        if any(all(is_number(row[index]) for index in named) for row in above):
            return True
        if not all(name.isdecimal() and int(name) <= len(cells) for name in self.names):
            return False
        follows_header = len(cells) > 1 and any(all(row) for row in above)
        return follows_header or not _counts_columns(cells)

    def failure(self, hint_if_unsplit: str = "") -> MissingColumnsError:
        place, cells, missing = self._miss
        hint = hint_if_unsplit if len(cells) == 1 else ""
        if len(missing) == len(self.names) and 2 * sum(map(is_number, cells)) >= len(cells) > 0:
            hint = "" if _counts_columns(cells) else _NO_HEADER
        return MissingColumnsError(f"{place}: {describe_missing(cells, missing)}{hint}", missing)
