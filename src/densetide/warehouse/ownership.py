"""Which tables are ours to write. No other table is ever written to.

Ours carry a comment. An export or a dump may lose the comments, and then a table must prove itself: the state
by its checksum, and the others by their columns and by agreeing with that state.
"""

from typing import NamedTuple, Self

from densetide.jobs.table import ClusteredTable
from densetide.warehouse.database import SIGNATURE, Database
from densetide.warehouse.names import Relation


class ResultNames(NamedTuple):
    labels: Relation
    summary: Relation
    events: Relation
    state: Relation

    @classmethod
    def beside(cls, source: Relation) -> Self:
        suffixes = ("clusters", "cluster_summary", "cluster_events", "cluster_state")
        return cls(*(Relation(source.schema, f"{source.name}_{suffix}") for suffix in suffixes))


_FIRST_COLUMNS = (
    ["id", "cluster", "is_core"],
    ["cluster", "size", "born", "weight"],
    ["run", "time", "kind", "cluster", "others", "size"],
    ["part", "data"],
)


class Ownership:
    def __init__(self, database: Database, names: ResultNames) -> None:
        """Refuses whatever can be refused before the state is read."""
        self._database, self._names = database, names
        entries = [entry for entry in database.catalogue() if entry.relation in names]
        self.present = {entry.relation for entry in entries}
        self._unsigned = {entry.relation for entry in entries if entry.comment != SIGNATURE}
        comments_were_lost = names.state in self._unsigned
        for entry in entries:
            may_be_ours = comments_were_lost and entry.is_table and not entry.comment
            if entry.comment != SIGNATURE and not (may_be_ours and self._has_our_columns(entry.relation)):
                raise _foreign(entry.relation)
        if self.present and names.state not in self.present:
            others = ", ".join(sorted(relation.name for relation in self.present))
            raise ValueError(
                f"{names.state.name} is missing. Restore it or, to start afresh, also drop {others}"
            )

    def _has_our_columns(self, relation: Relation) -> bool:
        ours = _FIRST_COLUMNS[self._names.index(relation)]
        return list(self._database.column_types(relation))[: len(ours)] == ours

    def claim_unsigned(self, table: ClusteredTable) -> None:
        """Sign the tables that agree with the model as it was loaded, and refuse any other."""
        database, (labels, summary, _, _) = self._database, self._names
        if not self._unsigned:
            return
        ids, sizes = table.engine.cluster_sizes()
        clusters = sorted(zip(ids.tolist(), sizes.tolist(), strict=True))
        if labels in self._unsigned:
            counted = f"SELECT cluster, count(*) FROM {database.spell(labels)} WHERE cluster >= 0 GROUP BY 1"
            has_every_row = database.count(labels) == len(table.engine) + len(table.blank)
            if not has_every_row or database.rows(f"{counted} ORDER BY 1") != clusters:
                raise _foreign(labels)
        if summary in self._unsigned:
            listed = f"SELECT cluster, size FROM {database.spell(summary)}"
            if database.rows(f"{listed} ORDER BY 1") != clusters:
                raise _foreign(summary)
        for relation in self._unsigned:
            database.sign(relation)


def _foreign(relation: Relation) -> ValueError:
    return ValueError(
        f"{relation.name} exists and was not made by densetide, so it is left alone. "
        "Rename it, or cluster a view with another name"
    )
