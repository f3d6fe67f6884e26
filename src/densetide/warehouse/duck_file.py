"""A DuckDB file that the caller's process already has open.

``duckdb.connect`` shares one instance among its connections to a path, which is safe. But a file that was
opened through ADBC, by ATTACH or under another name would get a second instance. Locks belong to a process,
so nothing would stop the two from overwriting each other.
"""

import os
from collections.abc import Iterator
from contextlib import contextmanager, suppress
from pathlib import Path
from types import ModuleType

_MAGIC, _MAGIC_OFFSET = b"DUCK", 8


@contextmanager
def safe_access(duckdb: ModuleType, path: Path, writing: bool) -> Iterator[bool]:
    """Around a connection, unless none is safe. Yields whether it must be read-only."""
    descriptors = _descriptors_of(path)
    if not descriptors:
        yield not writing
        return
    if os.pread(descriptors[0], len(_MAGIC), _MAGIC_OFFSET) != _MAGIC:
        raise ValueError(f"{path} is not a DuckDB database")
    if writing or not all(map(_is_read_only, descriptors)):
        _refuse_second_instance(duckdb, path)
        yield False
        return
    try:
        yield True  # two instances that only read do each other no harm
    finally:
        _restore_locks(path)


def _refuse_second_instance(duckdb: ModuleType, path: Path) -> None:
    try:
        duckdb.connect(str(path), read_only=True).close()
    except duckdb.Error as error:
        if "different configuration" in str(error):  # than the instance that we will share
            return
    _restore_locks(path)
    raise ValueError(
        f"this process has {path} open in a way that cannot be shared: read-only, by ATTACH or through ADBC. "
        "Close that connection first, or open it with duckdb.connect(path)"
    )


def _descriptors_of(path: Path) -> list[int]:
    """Windows has no such list, and needs none: there a lock belongs to one open file."""
    found, wanted = [], path.stat()
    for entry in Path("/dev/fd").glob("*"):
        with suppress(OSError):  # closed since it was listed
            if os.path.samestat(os.fstat(int(entry.name)), wanted):
                found.append(int(entry.name))
    return found


def _is_read_only(descriptor: int) -> bool:
    import fcntl

    return fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY


def _restore_locks(path: Path) -> None:
    """Closing a file drops all of the process's locks on it. DuckDB's are shared to read, and exclusive to write."""
    import fcntl

    for descriptor in _descriptors_of(path):
        with suppress(BlockingIOError):
            mode = fcntl.LOCK_SH if _is_read_only(descriptor) else fcntl.LOCK_EX
            fcntl.lockf(descriptor, mode | fcntl.LOCK_NB)
