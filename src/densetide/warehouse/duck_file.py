"""A DuckDB file that the caller's process already has open.

``duckdb.connect`` shares one instance among its connections to a path, which is safe. But a file that was
opened through ADBC, by ATTACH or under another name would get a second instance. Locks belong to a process,
so nothing would stop the two from overwriting each other.
"""

import os
from contextlib import suppress
from pathlib import Path
from types import ModuleType

_MAGIC, _MAGIC_OFFSET = b"DUCK", 8


def refuse_second_instance(duckdb: ModuleType, path: Path) -> None:
    """Return only if connecting to the file is safe."""
    descriptors = _descriptors_of(path)
    if not descriptors:
        return
    if os.pread(descriptors[0], len(_MAGIC), _MAGIC_OFFSET) != _MAGIC:
        raise ValueError(f"{path} is not a DuckDB database")
    try:
        duckdb.connect(str(path), read_only=True).close()
    except duckdb.Error as error:
        if "different configuration" in str(error):  # than the instance that we will share
            return
    for descriptor in descriptors:  # closing the file, as that trial did, drops the process's locks
        _lock(descriptor)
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


def _lock(descriptor: int) -> None:
    """As DuckDB does: shared for reading, and exclusive for writing."""
    import fcntl

    is_read_only = fcntl.fcntl(descriptor, fcntl.F_GETFL) & os.O_ACCMODE == os.O_RDONLY
    with suppress(BlockingIOError):
        fcntl.lockf(descriptor, (fcntl.LOCK_SH if is_read_only else fcntl.LOCK_EX) | fcntl.LOCK_NB)
