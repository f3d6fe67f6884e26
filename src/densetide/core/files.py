"""The one safe path for writes: a file is replaced whole or not at all, by one process at a time."""

import os
import secrets
import shutil
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from typing import BinaryIO


@contextmanager
def replacing(path: str | os.PathLike[str]) -> Iterator[BinaryIO]:
    """Yield a file that takes the place of ``path`` once the block ends without an error."""
    if Path(path).exists() and not Path(path).is_file():  # a pipe or a device cannot be swapped
        with Path(path).open("wb") as file:
            yield file
        return
    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    draft = target.with_name(f".{target.name}.{secrets.token_hex(4)}.draft")
    try:
        with draft.open("xb") as file:
            with suppress(FileNotFoundError):
                shutil.copymode(target, draft)
            yield file
            file.flush()
            os.fsync(file.fileno())
        draft.replace(target)
    except OSError as error:
        raise OSError(error.errno, f"cannot write {path}: {error.strerror or error}") from error
    finally:
        draft.unlink(missing_ok=True)


@contextmanager
def locked(path: str | os.PathLike[str]) -> Iterator[None]:
    """Hold ``path`` against other processes. The system frees the lock if this process dies."""
    from filelock import FileLock, Timeout

    target = Path(path).resolve()
    target.parent.mkdir(parents=True, exist_ok=True)
    lock = FileLock(target.with_name(f".{target.name}.lock"))
    try:
        lock.acquire(blocking=False)
    except Timeout:
        raise ValueError(f"another densetide run is using {path}; try again when it ends") from None
    try:
        for sibling in target.parent.iterdir():  # drafts that a killed run left behind
            if sibling.name.rsplit(".", 2)[::2] == [f".{target.name}", "draft"]:
                sibling.unlink()
        yield
    finally:
        lock.release()
