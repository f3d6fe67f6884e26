"""A model between ``load`` and ``save``. It keeps its history, and all that changes in between is one run."""

import os
from collections.abc import Iterable, Iterator
from contextlib import closing
from dataclasses import dataclass, field, replace
from pathlib import Path

import numpy as np

from densetide.core.events import Events
from densetide.core.files import locked
from densetide.core.state import State, sound_state
from densetide.exact.engine import ExactEngine
from densetide.model.applied import Fingerprint
from densetide.model.file import FileStore
from densetide.model.head import Head
from densetide.model.model import HEAD, Model
from densetide.model.opening import open_file
from densetide.model.parts import Edit, Key, MemoryStore, pack, read_part, unpack
from densetide.model.rows import NO_ROWS, StoredRows
from densetide.model.settings import Settings
from densetide.model.whole import LATEST, WholeTable

_LABELS, _CORES = "last_labels_", "last_core_sample_indices_"
_HISTORY = ("run", "past", "delta")  # the kinds of part that are not made anew by each save


@dataclass(frozen=True)
class Saved:
    """A model as it was last loaded or saved. Its rows share their values with the engine's."""

    head: Head
    history: dict[Key, bytes] = field(default_factory=dict)
    rows: StoredRows = NO_ROWS
    aside: StoredRows = NO_ROWS
    next_serial: int = 0
    paths: frozenset[Path] = frozenset()  # that it was loaded from or saved to

    @classmethod
    def never(cls, engine: ExactEngine) -> "Saved":
        return cls(Head(Settings(engine.settings)))

    def model(self, store: MemoryStore | None = None) -> tuple[Model, WholeTable]:
        store, table = store or MemoryStore("the model"), WholeTable(self.head, self.rows, self.aside)
        store.parts, table.next_serial, table.keeps_places = self.history, self.next_serial, False
        return Model(store, self.head, lambda _: table, ()), table


def load_model(path: str | os.PathLike[str]) -> tuple[ExactEngine, Saved, dict[str, np.ndarray]]:
    """The engine, what ``save_model`` needs later, and the arrays that describe the last batch."""
    with open_file(path) as model:
        store, table = model.store, model.table
        assert isinstance(store, FileStore) and isinstance(table, WholeTable)
        table.put_oldest_first()
        engine, latest = table.engine, {}
        if store.has_parts:
            kinds = [kind for kind in store.kinds() if kind.startswith(_HISTORY)]
            history = {Key(kind, number): data for kind in kinds for number, data in store.read(kind)}
            for _, data in store.read(LATEST.kind):
                latest = _expanded(unpack(store, data))
        else:
            history = {Key("run", entry.run.run): entry.pack() for entry in model.log()}
            latest = table.latest
        last_run = [entry.run.events for entry in model.log(model.head.run or 1)]
        events = Events.from_arrays(latest) if "event_kinds" in latest else Events(*last_run)
        engine.version = engine.version._replace(events=events)
        paths = frozenset([Path(path).resolve()])
        return engine, Saved(model.head, history, table.rows, table.aside, table.next_serial, paths), latest


def save_model(
    engine: ExactEngine,
    saved: Saved,
    path: str | os.PathLike[str],
    latest: dict[str, np.ndarray],
    kind: str = "save",
    more_blanks: StoredRows = NO_ROWS,
    more_inputs: tuple[Fingerprint, ...] = (),
) -> Saved:
    """Write the whole file anew. The ``more`` are from models that were merged into this one."""
    model, table = saved.model(store := _Saving(path))
    with engine.reading():
        is_same = (
            engine.version.counters == saved.head.counters
            and engine.settings is saved.head.settings.clustering
        )
        if not is_same or len(engine.waiting) or saved.head.census.waiting or len(more_blanks):
            model.record(kind, table.catch_up(saved.head, engine, more_blanks), inputs=more_inputs)
        store.latest = State("latest", {}, _compact(latest) | engine.events.arrays())
    with locked(path):
        _refuse_stale(saved, path)
        model.commit()
    return replace(
        saved,
        head=model.head,
        history=store.parts,
        rows=table.rows,
        aside=table.aside,
        next_serial=table.next_serial,
        paths=saved.paths | {Path(path).resolve()},
    )


def _compact(latest: dict[str, np.ndarray]) -> dict[str, np.ndarray]:
    """``labels_`` and ``core_sample_indices_`` of a large fit would be a third of the file, and half of the time."""
    if _LABELS not in latest:
        return {}
    labels, is_core = latest[_LABELS], np.zeros(len(latest[_LABELS]), bool)
    is_core[latest[_CORES]] = True
    fits = labels.max(initial=0) < 2**31
    return {"labels": labels.astype(np.int32) if fits else labels, "is_core": is_core}


def _expanded(state: State) -> dict[str, np.ndarray]:
    with sound_state(state, "latest"):
        if "labels" not in state.arrays:
            return state.arrays
        labels, is_core = state.arrays["labels"], state.arrays["is_core"]
        return state.arrays | {_LABELS: labels.astype(np.int64), _CORES: np.flatnonzero(is_core)}


def _refuse_stale(saved: Saved, path: str | os.PathLike[str]) -> None:
    """Any file may be saved over, but not the model's own if it has since had a run that the model lacks."""
    if Path(path).resolve() not in saved.paths:
        return
    with closing(FileStore(path)) as store:
        try:
            store.open()
            run = Head.from_state(read_part(store, HEAD)).run
            last = dict(store.read("run", run, run)).get(run)
        except ValueError:  # it is gone, of format 1 or damaged
            return
    if last != saved.history.get(Key("run", run)):
        raise ValueError(
            f"{store.name} has had run {run} since this model was loaded or saved, and saving would drop it. "
            "Load it again and repeat your changes, or save to another path"
        )


class _Saving(MemoryStore):
    """Its commit writes a file of the history that it holds and of the edits, and holds only the history."""

    latest: State

    def __init__(self, path: str | os.PathLike[str]) -> None:
        super().__init__(os.fspath(path))

    def commit(self, edits: Iterable[Edit]) -> None:
        history: list[Edit] = []

        def every_part() -> Iterator[Edit]:
            for edit in edits:
                if edit[0].kind.startswith(_HISTORY):
                    history.append(edit)
                else:
                    yield edit
            MemoryStore.commit(self, history)
            yield from self.parts.items()
            yield LATEST, pack(self.latest)

        FileStore(self.name).replace(every_part())
