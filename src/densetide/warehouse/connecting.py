"""From a URL to an open transaction, with errors that never hold its password."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path

from densetide.core.passwords import without_passwords
from densetide.runtime.threads import announce
from densetide.warehouse.database import BusyError, Database, DriverError
from densetide.warehouse.duck import Duck
from densetide.warehouse.names import Relation, find_table, with_lost_sources
from densetide.warehouse.postgres import Postgres
from densetide.warehouse.sqlite import Sqlite

_RETRY_SECONDS = 0.2


def connect(url: str, writing: bool) -> Database:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower().partition("+")[0]  # SQLAlchemy's URLs name a driver there
    if scheme in ("postgresql", "postgres") and rest:
        return Postgres(f"postgresql://{rest}")
    if scheme not in ("duckdb", "sqlite") or not rest.startswith("/"):
        raise ValueError("the URL must be duckdb:///FILE, sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    if not (path := Path(rest[1:])).is_file():  # the drivers would make an empty one
        shown = without_passwords(rest[1:], [url])
        raise ValueError(f"there is no database file {shown}; an absolute path makes four slashes in the URL")
    return Duck(path, writing) if scheme == "duckdb" else Sqlite(path)


@contextmanager
def transaction(
    url: str, table: str, wait: float, *, writing: bool = True, needs_source: bool = True
) -> Iterator[tuple[Database, Relation]]:
    """The database, locked if it is for writing, and the table that was named.

    All is undone unless the block commits.
    """
    deadline = time.monotonic() + wait
    try:
        while True:
            with suppress(BusyError), _closing(connect(url, writing)) as database:
                if writing:
                    database.begin()
                else:
                    database.begin_reading()
                catalogue = database.catalogue()
                source = find_table(table, catalogue if needs_source else with_lost_sources(catalogue))
                if writing:
                    database.lock(source)
                yield database, source
                return
            if time.monotonic() >= deadline:
                shown = without_passwords(table, [table])
                raise ValueError(
                    f"another refresh of {shown}, or another program, holds the database's lock; "
                    "nothing was changed. Try later, or give a longer --wait"
                )
            announce("waiting for the lock")
            time.sleep(_RETRY_SECONDS)
    except DriverError as error:
        problem = _cause(without_passwords(str(error), [url]))
    raise ValueError(f"the database reports: {problem}")  # out here, so that it has no context to leak


@contextmanager
def _closing(database: Database) -> Iterator[Database]:
    try:
        yield database
    finally:
        with suppress(DriverError):  # a broken connection must not hide the first error, or a commit
            database.close()


def _cause(message: str) -> str:
    """A driver's message on one line, without its codes or its copy of our SQL."""
    message = re.split(r"\s*(?:Query was:|\nquery:|\nLINE \d)", message)[0]
    message = re.sub(r"Failed to execute query '.*?': (?=ERROR)", "", message, flags=re.DOTALL)
    return " ".join(re.sub(r"^[A-Z_]+: |\[(libpq|SQLite)\] ", "", message).split())
