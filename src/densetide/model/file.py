"""An exact model's state file: its parts in an SQLite database. docs/state-format.md is the reference.

A large file is edited in place, under a rollback journal. Any other is written anew and renamed, which needs none.
"""

import os
import shutil
import sqlite3
import tempfile
from collections.abc import Iterable, Iterator
from contextlib import ExitStack, closing, suppress
from pathlib import Path

from densetide.core.files import replacing
from densetide.model import database
from densetide.model.catalogue import CATALOGUE, PAGE, Catalogue
from densetide.model.database import code_of, plain_errors
from densetide.model.pages import Directory, read_pages
from densetide.model.parts import Edit, Key, damaged, read_part
from densetide.model.whole import DIRECTORY

REWRITTEN_BYTES = 1 << 22  # up to this size, a new file costs no more than a journal
_CACHE_KIB = 1 << 17  # each time that changed pages overflow it, the journal is synced
_READERS_MILLISECONDS = 1000  # how long a commit waits for them, before it leaves them the old file


class FileStore:
    """A file that holds no parts, because it is absent or of format 1, is replaced whole by the commit."""

    def __init__(self, path: str | os.PathLike[str]) -> None:
        self.name, self._path = os.fspath(path), Path(path).resolve()
        self._connection: sqlite3.Connection | None = None
        self._catalogue, self._size = Catalogue({}), 0
        self._held, self._is_copy = ExitStack(), False

    @property
    def has_parts(self) -> bool:
        return self._connection is not None

    def is_database(self) -> bool:
        with plain_errors(self, "read"):
            return self._path.is_file() and database.is_database(self._path, self.name)

    def open(self, *, writing: bool = False) -> None:
        """Begin to read, if the file is a database. A writer must hold the file against other runs."""
        if not self.is_database():
            return
        with plain_errors(self, "read"):
            self._begin(self._recovered(), "mode=rw")
        if writing and not self._is_copy:  # a run that was killed before it touched the file leaves one too
            self._remove_journal()

    def _begin(self, path: Path, options: str) -> None:
        self._connection = self._held.enter_context(closing(database.connect(path, options)))
        database.begin_reading(self._connection, self)
        self._size = path.stat().st_size
        if not (found := dict(database.select(self._connection, self, CATALOGUE.kind, 0, 0))):
            raise damaged(self, "its list of parts is missing")
        self._catalogue = Catalogue.unpack(self, found[0])

    def close(self) -> None:
        self._connection, self._catalogue, self._size, self._is_copy = None, Catalogue({}), 0, False
        self._held.close()

    def size(self) -> int:
        return self._size or self._path.stat().st_size

    def read(self, kind: str, first: int = 0, last: int = 2**62) -> Iterator[tuple[int, bytes]]:
        if self._connection:
            with plain_errors(self, "read"):
                parts = database.select(self._connection, self, kind, first, last)
                yield from self._catalogue.checked(self, parts, kind, first, last)

    def kinds(self) -> list[str]:
        return self._catalogue.kinds()

    # Writing

    def commit(self, edits: Iterable[Edit]) -> None:
        with plain_errors(self, "write"):
            if self._begin_in_place():
                self._commit_in_place(edits)
            else:
                self.replace(self._with_other_parts(edits))
        self.close()
        self.open()

    def replace(self, edits: Iterable[Edit]) -> None:
        """Write a file of just these parts."""
        with plain_errors(self, "write"), replacing(self.name) as draft:
            with closing(database.create(Path(draft.name).absolute())) as connection:
                database.fill(connection, Catalogue({}).following(edits))
                connection.execute("COMMIT")
            self.close()  # Windows cannot replace an open file
        self._remove_journal()

    def _with_other_parts(self, edits: Iterable[Edit]) -> Iterator[Edit]:
        edited = set()
        for key, data in edits:
            edited.add(key)
            yield key, data
        for kind in self.kinds():
            parts = ((Key(kind, number), data) for number, data in self.read(kind))
            yield from (part for part in parts if part[0] not in edited)

    def _begin_in_place(self) -> bool:
        """Whether the file is now held for an edit. One that has another hard link, such as a backup, is not."""
        connection = self._connection
        if not connection or self._is_copy or self._size <= REWRITTEN_BYTES or self._path.stat().st_nlink > 1:
            return False
        connection.rollback()  # ends the reading
        connection.execute("PRAGMA secure_delete = ON")
        connection.execute(f"PRAGMA cache_size = -{_CACHE_KIB}")
        connection.execute(f"PRAGMA busy_timeout = {_READERS_MILLISECONDS}")
        try:
            connection.execute("BEGIN EXCLUSIVE")
            database.delete(connection, CATALOGUE)  # only a first write shows that the file is read-only
        except sqlite3.OperationalError as error:
            if code_of(error) not in (sqlite3.SQLITE_BUSY, sqlite3.SQLITE_READONLY):
                raise
            connection.rollback()
            return False
        return True

    def _commit_in_place(self, edits: Iterable[Edit]) -> None:
        connection = self._connection
        assert connection
        try:
            for key, data in self._catalogue.following(edits):
                database.delete(connection, key, first_chunk=database.insert(connection, key, data))
            connection.execute("COMMIT")
        except BaseException:
            with suppress(sqlite3.Error):  # what cannot be rolled back now, the next command will
                connection.rollback()
                database.begin_reading(connection, self)  # after a failed write, only a read does it
            raise

    # After a kill

    def _recovered(self) -> Path:
        """The file, with a killed run rolled back; or, for a user who may not write it, such a copy of it."""
        if not _needs_recovery(self._path):
            return self._path
        path = self._path
        if not (os.access(path, os.W_OK) and os.access(path.parent, os.W_OK)):
            path = Path(self._held.enter_context(tempfile.TemporaryDirectory()), "state")
            shutil.copyfile(_journal_of(self._path), _journal_of(path))
            shutil.copyfile(self._path, path)
            self._is_copy = True
        # SQLite would roll a journal into any file of that name, even a backup that has taken the state's place.
        with suppress(FileNotFoundError):  # another command has just recovered it
            journal = _journal_of(path).stat()
            if _is_whole(path) and _journal_of(path).stat().st_mtime_ns == journal.st_mtime_ns:
                _journal_of(path).unlink()
        return path

    def _remove_journal(self) -> None:
        with suppress(OSError):  # if it stays, it is known for stale
            _journal_of(self._path).unlink()


def _journal_of(path: Path) -> Path:
    return Path(f"{path}-journal")


def _needs_recovery(path: Path) -> bool:
    """Whether a journal lies beside the file that is not a live run's."""
    if not _journal_of(path).exists():
        return False
    with closing(database.connect(path, "mode=ro")) as connection:
        try:
            connection.execute("PRAGMA user_version")
        except sqlite3.OperationalError as error:
            if error.sqlite_errorcode != sqlite3.SQLITE_READONLY_ROLLBACK:
                raise
            return True
    return False


def _is_whole(path: Path) -> bool:
    """Whether a file, without its journal, holds one commit entirely."""
    with closing(store := FileStore(path)), suppress(ValueError), plain_errors(store, "read"):
        store._begin(path, "mode=ro&immutable=1")
        assert store._connection
        for kind in set(store.kinds()) - {PAGE}:
            list(store.read(kind))  # which checks them
        read_pages(store, Directory.from_state(read_part(store, DIRECTORY)))
        return store._connection.execute("PRAGMA integrity_check(1)").fetchone() == (b"ok",)
    return False
