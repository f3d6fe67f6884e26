"""An exact model's state file: its parts in an SQLite database, which commits a few of them atomically."""

import os
import sqlite3
from collections.abc import Iterable, Iterator
from contextlib import closing, contextmanager
from itertools import groupby
from operator import itemgetter
from pathlib import Path

from densetide.core.files import replacing
from densetide.core.state import VERSION, refuse_newer
from densetide.model.parts import Edit, Key, damaged

CHUNK_BYTES = 1 << 26  # SQLite caps the length of one value
_APPLICATION = int.from_bytes(b"DnTd")
_WAIT_SECONDS = 60  # for a commit to end, or for the readers to
_SCHEMA = f"""
    PRAGMA page_size = 8192; PRAGMA journal_mode = OFF; PRAGMA synchronous = OFF;
    PRAGMA application_id = {_APPLICATION}; PRAGMA user_version = {VERSION};
    CREATE TABLE parts (kind TEXT, number INTEGER, chunk INTEGER, data BLOB, PRIMARY KEY (kind, number, chunk));
"""


class FileStore:
    """A file that holds no parts, because it is absent or of format 1, is replaced whole by the commit."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self._path = os.fspath(path), Path(path)
        self._connection: sqlite3.Connection | None = None

    @property
    def has_parts(self) -> bool:
        return self._connection is not None

    def open(self) -> None:
        """Begin to read, if the file is a database. A run that was killed in its commit is rolled back here."""
        if not self._path.is_file():
            return
        uri = f"{self._path.resolve().as_uri()}?mode=rw"
        with self._plain_errors("read"):
            self._connection = connection = sqlite3.connect(
                uri, _WAIT_SECONDS, uri=True, isolation_level=None
            )
            try:
                connection.executescript("PRAGMA trusted_schema = OFF; PRAGMA secure_delete = ON; BEGIN")
                application = connection.execute("PRAGMA application_id").fetchone()[0]
            except sqlite3.DatabaseError as error:
                if error.sqlite_errorcode != sqlite3.SQLITE_NOTADB:
                    raise
                self.close()
                return
            if application != _APPLICATION:
                raise ValueError(f"{self.name} is not a densetide state file")
            refuse_newer(connection.execute("PRAGMA user_version").fetchone()[0], self.name)

    def close(self) -> None:
        if self._connection:
            self._connection.close()
            self._connection = None

    def size(self) -> int:
        return self._path.stat().st_size

    def read(self, kind: str, first: int = 0, last: int = 2**62) -> Iterator[tuple[int, bytes]]:
        if not self._connection:
            return
        query = (
            "SELECT number, data FROM parts WHERE kind = ? AND number BETWEEN ? AND ? ORDER BY number, chunk"
        )
        with self._plain_errors("read"):
            for number, chunks in groupby(
                self._connection.execute(query, (kind, first, last)), itemgetter(0)
            ):
                yield number, b"".join(map(itemgetter(1), chunks))

    def kinds(self) -> list[str]:
        assert self._connection
        with self._plain_errors("read"):
            return [kind for (kind,) in self._connection.execute("SELECT DISTINCT kind FROM parts")]

    def commit(self, edits: Iterable[Edit]) -> None:
        if not self._connection:
            self.replace(edits)
            return
        with self._plain_errors("write"):
            for key, data in edits:
                self._connection.execute("DELETE FROM parts WHERE kind = ? AND number = ?", key)
                _insert(self._connection, key, data)
            self._connection.execute("COMMIT")

    def replace(self, edits: Iterable[Edit]) -> None:
        """Write a file of just these parts."""
        with self._plain_errors("write"), replacing(self._path) as draft:
            with closing(sqlite3.connect(draft.name, isolation_level=None)) as connection:
                connection.executescript(f"{_SCHEMA} BEGIN")
                for key, data in edits:
                    _insert(connection, key, data)
                connection.execute("COMMIT")
            self._settle_journal()

    def _settle_journal(self) -> None:
        """The journal of a killed run must not be rolled back into the file that takes the old one's place."""
        if (journal := Path(f"{self._path.resolve()}-journal")).exists():
            with closing(old := FileStore(self._path)):
                old.open()
            journal.unlink(missing_ok=True)

    @contextmanager
    def _plain_errors(self, action: str) -> Iterator[None]:
        try:
            yield
        except (sqlite3.Error, TypeError, UnicodeError) as error:
            if not isinstance(error, sqlite3.Error) and action == "write":
                raise
            code = getattr(error, "sqlite_errorcode", sqlite3.SQLITE_CORRUPT) & 0xFF
            if code == sqlite3.SQLITE_BUSY:
                raise ValueError(f"another program is using {self.name}; try again when it ends") from None
            if code in (
                sqlite3.SQLITE_CORRUPT,
                sqlite3.SQLITE_NOTADB,
                sqlite3.SQLITE_ERROR,
                sqlite3.SQLITE_CONSTRAINT,
            ):
                raise damaged(self, str(error)) from None
            raise OSError(f"cannot {action} {self.name}: {error}") from None


def _insert(connection: sqlite3.Connection, key: Key, data: bytes | None) -> None:
    view = memoryview(data or b"")
    for chunk, start in enumerate(range(0, len(view), CHUNK_BYTES)):
        connection.execute(
            "INSERT INTO parts VALUES (?, ?, ?, ?)", (*key, chunk, view[start : start + CHUNK_BYTES])
        )
