"""The one safe path for writes: a file is replaced whole or not at all, by one process at a time.

New contents go to a *draft* beside the file. Its writer holds a lock on it, which the system frees if the
writer dies, so a draft that nobody holds was left by a killed run.
"""

import errno
import os
import re
import secrets
import shutil
import sys
import time
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO

from densetide.core.passwords import refuse_as_path

if sys.platform != "win32":
    import fcntl

_DRAFT = re.compile(r"\.(?P<target>.+)\.[0-9a-f]{8}\.draft")
_DAY = 24 * 3600
# Windows, some network file systems and write-only folders offer no way to sync a folder.
_CANNOT_SYNC = (errno.EACCES, errno.EBADF, errno.EINVAL, errno.ENOSYS, errno.ENOTSUP)


def sync_folder(path: str | os.PathLike[str]) -> None:
    """Make the names in a folder survive a power cut. Call it after making or renaming a file there."""
    try:
        folder = os.open(path, os.O_RDONLY)
        try:
            os.fsync(folder)
        finally:
            os.close(folder)
    except OSError as error:
        if error.errno not in _CANNOT_SYNC:
            raise


def make_folder(path: str | os.PathLike[str]) -> None:
    """Make a folder and its missing parents, so that they survive a power cut."""
    folder = Path(path).resolve()
    missing = [each for each in (folder, *folder.parents) if not each.exists()]
    folder.mkdir(parents=True, exist_ok=True)
    for each in missing:
        sync_folder(each.parent)


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` once the block ends without an error."""
    refuse_as_path(path)
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be swapped
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    make_folder(target.parent)
    _remove_dead_drafts(target)
    try:
        with _new_draft(target) as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, file.name)
            yield file
            file.flush()
            os.fsync(file.fileno())
            if sys.platform == "win32":  # it cannot rename an open file
                file.close()
            Path(file.name).replace(target)
        sync_folder(target.parent)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from error


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold ``path`` against other processes. The system frees the lock if this process dies."""
    from filelock import FileLock, Timeout

    refuse_as_path(path)
    target = Path(path).resolve()
    make_folder(target.parent)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another densetide run is using {path}; try again when it ends") from None
    try:
        _remove_dead_drafts(target)  # even if this run finds nothing to write
        yield
    finally:
        lock.release()


@contextmanager
def _new_draft(target: Path) -> Iterator[BinaryIO]:
    """An empty draft, held while the block runs, and removed if it is still there afterwards."""
    while True:
        draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
        try:
            with draft.open("xb") as file:
                if sys.platform != "win32":
                    with suppress(OSError):  # where there are no locks, no draft is taken for dead
                        fcntl.flock(file, fcntl.LOCK_EX)
                if draft.exists():  # another process may have removed it just before it was held
                    yield file
                    return
        finally:
            draft.unlink(missing_ok=True)


def _remove_dead_drafts(target: Path) -> None:
    """Remove the dead drafts of a file, and those of its folder's other files that are a day old.

    The wait is for shared folders whose locks are not seen from other machines.
    """
    with suppress(OSError), os.scandir(target.parent) as entries:
        for entry in entries:
            if name := _DRAFT.fullmatch(entry.name):
                with suppress(OSError):  # it is held, gone already, or another user's
                    if name["target"] == target.name or entry.stat().st_mtime < time.time() - _DAY:
                        _remove_unless_held(Path(entry))


def _remove_unless_held(draft: Path) -> None:
    if sys.platform == "win32":  # it cannot remove an open file
        draft.unlink()
    else:
        with draft.open("rb") as file:
            fcntl.flock(file, fcntl.LOCK_SH | fcntl.LOCK_NB)
            draft.unlink()
