"""Open the model of a table in a database."""

from collections.abc import Callable, Iterator
from contextlib import contextmanager

from densetide.model.model import Model
from densetide.model.opening import whole_model
from densetide.model.settings import Settings
from densetide.runtime.threads import announce
from densetide.warehouse.connecting import transaction
from densetide.warehouse.database import Database
from densetide.warehouse.names import Relation, ResultNames
from densetide.warehouse.ownership import Ownership, has_state
from densetide.warehouse.results import Results
from densetide.warehouse.state_table import StateTable


@contextmanager
def open_table(
    url: str,
    table: str,
    *,
    writing: bool = False,
    wait: float = 60.0,
    first: Callable[[], Settings] | None = None,
) -> Iterator[Model]:
    """A model, as of one moment. Its source table is not read, and may be gone.

    To write, it is held against other runs, and its commit also brings the result tables up to date.
    Only with ``first`` may the table have no model yet.
    """
    with transaction(url, table, wait, writing=writing, needs_source=False) as (database, source):
        yield open_results(database, source, first).model if writing else _read_model(database, source)


def open_results(database: Database, source: Relation, first: Callable[[], Settings] | None) -> Results:
    """In a transaction that holds the lock. Committing their model commits the transaction."""
    names = ResultNames.beside(source)
    ownership = Ownership(database, names)
    model = _model(StateTable(database, names.state, names.state in ownership.present), source, first)
    ownership.claim_unsigned(model.head.census)
    results = Results(database, source, ownership.present, model)

    def finish() -> None:
        results.write()
        database.execute("COMMIT")

    model.after_commit = finish
    return results


def _read_model(database: Database, source: Relation) -> Model:
    """It needs no right but to select from the state."""
    names = ResultNames.beside(source)
    return _model(StateTable(database, names.state, has_state(database, names)), source, None)


def _model(state: StateTable, source: Relation, first: Callable[[], Settings] | None) -> Model:
    announce("loading the state")
    format_1 = state.read_format_1()
    if not (state.has_parts or format_1 or first):
        raise ValueError(f"{source.name} has no model yet; densetide warehouse makes one")
    return whole_model(state, state.has_parts, format_1, first)
