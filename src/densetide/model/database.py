"""What a state file needs of SQLite: its one table, connections that trust nothing in it, and plain errors."""

import errno
import os
import sqlite3
import stat
import sys
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from pathlib import Path

from densetide.core.state import VERSION, refuse_newer
from densetide.model.parts import Edit, Key, Store, damaged

if sys.platform != "win32":
    import resource

CHUNK_BYTES = 1 << 26  # SQLite caps the length of one value
WAIT_SECONDS = 60  # for another process's commit to end

_BYTES_A_STATEMENT, _VALUES_A_STATEMENT = 1 << 20, 4 * 128
_APPLICATION = int.from_bytes(b"DnTd")
_TABLE = "CREATE TABLE parts (kind TEXT, number INTEGER, chunk INTEGER, data BLOB, PRIMARY KEY (kind, number, chunk))"
_PUT = "INSERT INTO parts VALUES (?, ?, ?, ?) ON CONFLICT (kind, number, chunk) DO UPDATE SET data = excluded.data"
_NEW_FILE = f"""
    PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF; BEGIN;
    PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION}; {_TABLE};
"""
_DAMAGE = (sqlite3.SQLITE_CORRUPT, sqlite3.SQLITE_NOTADB, sqlite3.SQLITE_ERROR, sqlite3.SQLITE_CONSTRAINT)


def connect(path: Path, options: str) -> sqlite3.Connection:
    connection = sqlite3.connect(f"{path.as_uri()}?{options}", WAIT_SECONDS, uri=True, isolation_level=None)
    connection.text_factory = bytes  # damage need not be UTF-8
    return connection


def create(draft: Path) -> sqlite3.Connection:
    """The table in an empty file, within a transaction. The draft has its own lock, and may be read-only."""
    mode = draft.stat().st_mode
    if is_read_only := not mode & stat.S_IWUSR:
        draft.chmod(mode | stat.S_IWUSR)
    connection = connect(draft, "nolock=1")
    if is_read_only:
        draft.chmod(mode)
    connection.executescript(_NEW_FILE)
    return connection


def is_database(path: Path, name: str) -> bool:
    """Whether it is a state of parts. Another program's database is refused, with no lock taken or journal read."""
    with closing(connect(path, "mode=ro&immutable=1")) as connection:
        connection.execute("PRAGMA writable_schema = ON")  # or a commit that is under way looks like a cut
        try:
            (application,) = connection.execute("PRAGMA application_id").fetchone()
        except sqlite3.DatabaseError as error:
            if code_of(error) == sqlite3.SQLITE_NOTADB:
                return False
            raise
        if application != _APPLICATION:
            raise ValueError(f"{name} is not a densetide state file")
        refuse_newer(connection.execute("PRAGMA user_version").fetchone()[0], name)
        return True


def begin_reading(connection: sqlite3.Connection, store: Store) -> None:
    """Views, triggers and computed columns are programs, so a file may have nothing but the table."""
    connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA cell_size_check = ON; BEGIN")
    schema = connection.execute("SELECT sql FROM sqlite_master LIMIT 3").fetchall()
    if schema != [(_TABLE.encode(),), (None,)]:  # the second is the index of its key
        raise damaged(store, "its tables are not those of a state")


def select(
    connection: sqlite3.Connection, store: Store, kind: str, first: int, last: int
) -> Iterator[tuple[int, bytes]]:
    """Parts as they are stored. A damaged tree can repeat rows without end, so their order and size are checked."""
    query = "SELECT number, chunk, data FROM parts WHERE kind = ? AND number BETWEEN ? AND ? ORDER BY number, chunk"
    current, chunks, room = first - 1, list[bytes](), store.size()
    for number, chunk, data in connection.execute(query, (kind, first, last)):
        is_typed = isinstance(number, int) and isinstance(data, bytes) and data
        if is_typed and number > current:
            if chunks:
                yield current, b"".join(chunks)
            current, chunks = number, []
        if not is_typed or (number, chunk) != (current, len(chunks)) or len(data) > room:
            raise damaged(store, "its parts are out of order")
        chunks.append(data)
        room -= len(data)
    if chunks:
        yield current, b"".join(chunks)


def insert(connection: sqlite3.Connection, key: Key, data: bytes | None) -> int:
    """Returns the number of chunks. One that is there is written where it lies, which touches the fewest pages."""
    view = memoryview(data or b"")
    starts = range(0, len(view), CHUNK_BYTES)
    for chunk, start in enumerate(starts):
        connection.execute(_PUT, (*key, chunk, view[start : start + CHUNK_BYTES]))
    return len(starts)


def fill(connection: sqlite3.Connection, edits: Iterable[Edit]) -> None:
    """Parts for a new file, many to a statement: each statement waits for the thread that encodes them."""
    values, held = list[object](), 0
    for key, data in edits:
        if data and len(data) < _BYTES_A_STATEMENT:
            values += (*key, 0, data)
            held += len(data)
        else:
            insert(connection, key, data)
        if held >= _BYTES_A_STATEMENT or len(values) >= _VALUES_A_STATEMENT:
            _insert_rows(connection, values)
            values, held = [], 0
    _insert_rows(connection, values)


def _insert_rows(connection: sqlite3.Connection, values: list[object]) -> None:
    if values:
        connection.execute(
            f"INSERT INTO parts VALUES {', '.join(['(?, ?, ?, ?)'] * (len(values) // 4))}", values
        )


def delete(connection: sqlite3.Connection, key: Key, first_chunk: int = 0) -> None:
    connection.execute("DELETE FROM parts WHERE kind = ? AND number = ? AND chunk >= ?", (*key, first_chunk))


def code_of(error: sqlite3.Error) -> int:
    """The primary result code."""
    return getattr(error, "sqlite_errorcode", sqlite3.SQLITE_MISUSE) & 0xFF


@contextmanager
def plain_errors(store: Store, action: str) -> Iterator[None]:
    """SQLite's errors as ``ValueError`` or ``OSError``."""
    try:
        yield
    except UnicodeDecodeError:  # SQLite's message quotes the damaged bytes
        raise damaged(store, "its tables cannot be read") from None
    except sqlite3.Error as error:
        if code_of(error) == sqlite3.SQLITE_BUSY:
            raise ValueError(f"another program is using {store.name}; try again when it ends") from None
        if code_of(error) in _DAMAGE:
            raise damaged(store, str(error)) from None
        number = _system_error(error, store.name)
        cause = os.strerror(number) if number else error
        raise OSError(number or errno.EIO, f"cannot {action} {store.name}: {cause}") from None


def _system_error(error: sqlite3.Error, path: str) -> int | None:
    """The ``errno`` behind an error, where it can be known: Python's sqlite3 does not pass it on."""
    if code_of(error) == sqlite3.SQLITE_FULL:
        return errno.ENOSPC
    if code_of(error) == sqlite3.SQLITE_CANTOPEN and not os.access(path, os.R_OK):
        return errno.EACCES
    if sys.platform != "win32" and error.sqlite_errorcode == sqlite3.SQLITE_IOERR_WRITE:
        is_limited = resource.getrlimit(resource.RLIMIT_FSIZE)[0] != resource.RLIM_INFINITY
        return errno.EFBIG if is_limited else None
    return None
