"""Table names. What a user types is only compared with the catalogue, and never becomes SQL."""

from collections.abc import Sequence
from difflib import get_close_matches
from typing import NamedTuple, Self

from densetide.core.passwords import without_passwords

_STATE = "_cluster_state"
_SUFFIXES = ("_clusters", "_cluster_summary", "_cluster_events", _STATE, "_cluster_runs", "_cluster_past")


class Relation(NamedTuple):
    """A table or a view."""

    schema: str
    name: str


class Entry(NamedTuple):
    """What the catalogue says of a relation."""

    relation: Relation
    visible: bool  # it can be named without its schema
    is_table: bool
    comment: str | None


class ResultNames(NamedTuple):
    """The tables that are kept beside a source."""

    labels: Relation
    summary: Relation
    events: Relation
    state: Relation
    runs: Relation
    past: Relation

    @classmethod
    def beside(cls, source: Relation) -> Self:
        return cls(*(Relation(source.schema, source.name + suffix) for suffix in _SUFFIXES))


def quote(name: str) -> str:
    return '"' + name.replace('"', '""') + '"'


def literal(text: str) -> str:
    return "'" + text.replace("'", "''") + "'"


def find_table(typed: str, catalogue: Sequence[Entry]) -> Relation:
    """The relation that ``name`` or ``schema.name`` means, quoted or not. The exact case wins."""
    for fold in (str, str.casefold):
        found = [entry.relation for entry in catalogue if fold(typed) in map(fold, _spellings(entry))]
        if len(found) == 1:
            return found[0]
        if found:
            choices = " or ".join(".".join(map(quote, relation)) for relation in found)
            raise ValueError(f"--table {typed} may mean {choices}; give one of these")
    known = [name if visible else f"{schema}.{name}" for (schema, name), visible, *_ in catalogue]
    close = get_close_matches(typed, known, cutoff=0.5)
    raise ValueError(
        f"there is no table or view {without_passwords(typed, [typed])!r}"
        + f"; similar: {', '.join(close)}" * bool(close)
    )


def with_lost_sources(catalogue: Sequence[Entry]) -> list[Entry]:
    """Also the tables that are gone, but have left a state. A table that is there keeps its short name."""
    present = {entry.relation for entry in catalogue}
    taken = {entry.relation.name for entry in catalogue if entry.visible}
    entries = list(catalogue)
    for (schema, name), visible, *_ in catalogue:
        if (source := Relation(schema, name.removesuffix(_STATE))) not in present:
            entries.append(Entry(source, visible and source.name not in taken, True, None))
    return entries


def _spellings(entry: Entry) -> list[str]:
    schemas, names = ((part, quote(part)) for part in entry.relation)
    return [f"{schema}.{name}" for schema in schemas for name in names] + list(names) * entry.visible
