"""Open a state file, of either engine and either format."""

import os
from collections.abc import Callable, Iterator
from contextlib import closing, contextmanager, nullcontext
from functools import partial
from pathlib import Path

from densetide.core.files import locked
from densetide.core.passwords import refuse_as_path
from densetide.core.state import State, load_state
from densetide.model import migration
from densetide.model.file import FileStore
from densetide.model.model import Model
from densetide.model.parts import Store
from densetide.model.settings import Settings
from densetide.model.whole import WholeTable


def whole_model(
    store: Store, has_parts: bool, format_1: State | None, first: Callable[[], Settings] | None
) -> Model:
    """The model in a store: as its parts have it, as a state of format 1 does, or new, with the ``first`` settings."""
    if has_parts:
        return Model.stored(store, partial(WholeTable.stored, store))
    if format_1 is not None:
        return migration.model_of(format_1, store)
    if first is None:
        raise ValueError(f"{store.name} holds no densetide model")
    return Model.new(store, first(), WholeTable)


@contextmanager
def open_file(
    path: str | os.PathLike[str], *, writing: bool = False, first: Callable[[], Settings] | None = None
) -> Iterator[Model]:
    """An exact model. To write, it is held against other runs. Only with ``first`` may the file be absent."""
    refuse_as_path(path)
    if first is None:
        Path(path).stat()
    with locked(path) if writing else nullcontext(), closing(FileStore(path)) as store:
        store.open(writing=writing)
        is_bare = not store.has_parts and Path(path).exists()
        yield whole_model(store, store.has_parts, load_state(path) if is_bare else None, first)


def load_bare(path: str | os.PathLike[str]) -> State | None:
    """A stream's state, or an exact one of format 1. None for a file of parts."""
    refuse_as_path(path)
    return None if FileStore(path).is_database() else load_state(path)
