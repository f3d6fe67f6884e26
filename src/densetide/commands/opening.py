"""From MODEL, whichever kind it is, to an open model."""

import os
from collections.abc import Sequence
from contextlib import AbstractContextManager
from pathlib import Path
from typing import TYPE_CHECKING, Any

from densetide.core.passwords import is_database_url
from densetide.model.model import Model
from densetide.model.opening import load_bare, open_file

if TYPE_CHECKING:
    from densetide.model.stream import StoredStream

Location = str | os.PathLike[str]


def open_model(
    model: Location, table: str | None, *, writing: bool = False, scheduler: Any = None, wait: float = 60.0
) -> AbstractContextManager[Model]:
    """An exact model. To write, it is held against other runs until the block ends."""
    name = os.fspath(model)
    if table is not None:
        from densetide.warehouse.opening import open_table

        return open_table(name, table, writing=writing, wait=wait)
    if is_database_url(name):
        raise ValueError(
            "a database holds a model for each table, so give --table too, as for densetide warehouse"
        )
    if is_folder(model):
        from densetide.distributed.opening import open_folder

        return open_folder(name, writing=writing, scheduler=scheduler)
    return open_file(name, writing=writing)


def is_folder(model: Location) -> bool:
    return "://" in os.fspath(model) or Path(model).is_dir()


def stream_in(model: Location, table: str | None) -> "StoredStream | None":
    """The stream that a state file holds, if it holds one."""
    if table is not None or is_folder(model) or is_database_url(model):
        return None
    state = load_bare(model)
    if state is None or state.engine != "stream":
        return None
    from densetide.model.stream import StoredStream  # here, so that a refresh does not load the stream engine

    return StoredStream.from_state(state)


def local_path(model: Location, table: str | None) -> str | None:
    """The file or folder on this machine that no output may replace."""
    name = os.fspath(model)
    if table is not None:
        return name.partition(":///")[2] or None if name.lower().startswith(("sqlite", "duckdb")) else None
    return None if "://" in name else name


def spelled(path: Location | None) -> str | None:
    return None if path is None else os.fspath(path)


def all_spelled(paths: Location | Sequence[Location]) -> list[str]:
    """One path may stand for a list of it."""
    return [os.fspath(path) for path in ([paths] if isinstance(paths, str | os.PathLike) else paths)]
