"""Which tables are ours to write. No other table is ever written to.

Ours carry a comment. An export or a dump may lose the comments, and then a table must prove itself: the state
by its checksums, and the others by their columns and by agreeing with that state.
"""

from densetide.model.head import Census
from densetide.warehouse.database import SIGNATURE, Database
from densetide.warehouse.names import Entry, Relation, ResultNames

_FIRST_COLUMNS = (
    ["id", "cluster", "is_core"],
    ["cluster", "size", "born", "weight"],
    ["run", "time", "kind", "cluster", "others", "size"],
    ["part", "data"],
    ["run", "time", "kind", "restores", "is_kept", "past_labels"],
    ["id", "cluster", "is_core", "until_run"],
)


class Ownership:
    def __init__(self, database: Database, names: ResultNames) -> None:
        """Refuses whatever can be refused before the state is read."""
        self._database, self._names = database, names
        entries = [entry for entry in database.catalogue() if entry.relation in names]
        self.present = {entry.relation for entry in entries}
        self._unsigned = {entry.relation for entry in entries if entry.comment != SIGNATURE}
        history = {names.runs, names.past}  # a new model starts these anew, so they may outlast a state
        for entry in entries:
            comments_were_lost = names.state in self._unsigned or entry.relation in history
            if entry.comment != SIGNATURE and not (
                comments_were_lost and _looks_ours(database, names, entry)
            ):
                raise _foreign(entry.relation)
        if self.present - history and names.state not in self.present:
            others = ", ".join(sorted(relation.name for relation in self.present - history))
            raise ValueError(
                f"{names.state.name} is missing. Restore it or, to start afresh, also drop {others}"
            )

    def claim_unsigned(self, census: Census) -> None:
        """Sign the tables that agree with the model as it was loaded, and refuse any other."""
        database, labels, summary = self._database, self._names.labels, self._names.summary
        clusters = list(zip(census.ids.tolist(), census.sizes.tolist(), strict=True))
        if labels in self._unsigned:
            counted = f"SELECT cluster, count(*) FROM {database.spell(labels)} WHERE cluster >= 0 GROUP BY 1"
            has_every_row = database.count(labels) == census.rows + census.blank
            if not has_every_row or database.rows(f"{counted} ORDER BY 1") != clusters:
                raise _foreign(labels)
        if summary in self._unsigned:
            listed = f"SELECT cluster, size FROM {database.spell(summary)}"
            if database.rows(f"{listed} ORDER BY 1") != clusters:
                raise _foreign(summary)
        for relation in self._unsigned:
            database.sign(relation)


def has_state(database: Database, names: ResultNames) -> bool:
    """For a reader, to whom the other tables do not matter."""
    return any(
        entry.comment == SIGNATURE or _looks_ours(database, names, entry)
        for entry in database.catalogue()
        if entry.relation == names.state
    )


def _looks_ours(database: Database, names: ResultNames, entry: Entry) -> bool:
    if entry.comment or not entry.is_table:
        return False
    ours = _FIRST_COLUMNS[names.index(entry.relation)]
    return list(database.column_types(entry.relation))[: len(ours)] == ours


def _foreign(relation: Relation) -> ValueError:
    return ValueError(
        f"{relation.name} exists and was not made by densetide, so it is left alone. "
        "Rename it, or cluster a view with another name"
    )
