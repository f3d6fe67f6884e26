"""From a URL to an open transaction, with errors that never hold its password."""

import re
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from urllib.parse import unquote

from densetide.runtime.threads import announce
from densetide.warehouse.database import BusyError, Database, DriverError
from densetide.warehouse.duck import Duck
from densetide.warehouse.names import Relation, find_table
from densetide.warehouse.postgres import Postgres
from densetide.warehouse.sqlite import Sqlite

_RETRY_SECONDS = 0.2


def connect(url: str) -> Database:
    scheme, _, rest = url.partition("://")
    scheme = scheme.lower().partition("+")[0]  # SQLAlchemy's URLs name a driver there
    if scheme in ("postgresql", "postgres") and rest:
        return Postgres(f"postgresql://{rest}")
    if scheme not in ("duckdb", "sqlite") or not rest.startswith("/"):
        raise ValueError("the URL must be duckdb:///FILE, sqlite:///FILE or postgresql://USER@HOST/DATABASE")
    if not (path := Path(rest[1:])).is_file():  # the drivers would make an empty one
        raise ValueError(f"there is no database file {path}; an absolute path makes four slashes in the URL")
    return Duck(path) if scheme == "duckdb" else Sqlite(path)


@contextmanager
def transaction(url: str, table: str, wait: float) -> Iterator[tuple[Database, Relation]]:
    """The locked database and the table that was named. All is undone unless the block commits."""
    deadline = time.monotonic() + wait
    try:
        while True:
            with suppress(BusyError), _closing(connect(url)) as database:
                source = find_table(table, database.catalogue())
                database.begin(source)
                yield database, source
                return
            if time.monotonic() >= deadline:
                raise ValueError(
                    f"another refresh of {table}, or another program, holds the database's lock; "
                    "nothing was changed. Try later, or give a longer --wait"
                )
            announce("waiting for the lock")
            time.sleep(_RETRY_SECONDS)
    except DriverError as error:
        problem = without_passwords(str(error), url)
    raise ValueError(f"the database reports: {problem}")  # out here, so that it has no context to leak


@contextmanager
def _closing(database: Database) -> Iterator[Database]:
    try:
        yield database
    finally:
        with suppress(DriverError):  # a broken connection must not hide the first error, or a commit
            database.close()


def without_passwords(message: str, url: str) -> str:
    """One line. A password with a bare ``@`` or ``/`` is parsed into pieces, so those are hidden too."""
    passwords = re.findall(r"://[^:/]*:(.*)@", url, re.DOTALL) + re.findall(r"password=([^&]*)", url)
    passwords += map(unquote, list(passwords))
    pieces = {piece for password in passwords for piece in (password, *re.split(r"[@/?:&=,]", password))}
    for piece in sorted(filter(None, pieces), key=len, reverse=True):
        message = re.sub(rf"(?<!\w){re.escape(piece)}(?!\w)", "***", message)
    message = re.split(r"\s*(?:Query was:|\bquery:|\nLINE \d)", message)[0]
    return " ".join(re.sub(r"^[A-Z_]+: |\[(libpq|SQLite)\] ", "", message).split())
