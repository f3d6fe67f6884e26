"""States of format 1, as models. Nothing is written here: a model takes format 2 at its next commit."""

from dataclasses import replace
from datetime import datetime
from typing import Any

import numpy as np

from densetide.core.events import Event, Events
from densetide.core.ids import Ids
from densetide.core.state import State, sound_state
from densetide.exact import persistence
from densetide.exact.batch import Batch
from densetide.exact.engine import ExactEngine
from densetide.exact.settings import Settings as Clustering
from densetide.model.applied import Fingerprint
from densetide.model.engines import head_of, rows_in
from densetide.model.head import Head
from densetide.model.model import Model
from densetide.model.parts import Store
from densetide.model.rows import BLANK, NO_ROWS, StoredRows
from densetide.model.runs import Entry, Run
from densetide.model.settings import Reading, Settings
from densetide.model.whole import WholeTable


def model_of(state: State, store: Store) -> Model:
    """From a state file, or a warehouse's state table."""
    engine = persistence.from_state(state)
    with sound_state(state, persistence.ENGINE):
        rows, notes = rows_in(engine), state.facts["notes"]
        blanks = _blanks(state, engine)
        head = head_of(engine, Head(settings_of(state)), len(blanks))
        settings = replace(head.settings, clustering=_with_constant_columns(engine.settings, rows.values))
        counters = head.counters._replace(next_row=max(head.counters.next_row, notes.get("numbered", 0)))
        head = replace(
            head, settings=settings, counters=counters, run=counters.batches, oldest=max(counters.batches, 1)
        )
        head = Head.from_state(head.state())  # for its checks
        log = log_of(head, notes, engine.events)
    table = WholeTable(head, rows, blanks)
    table.latest = {
        name: array for name, array in state.arrays.items() if name.startswith(("last_", "event_"))
    }
    return Model(store, head, lambda _: table, log)


def settings_of(state: State) -> Settings:
    """What format 1 kept as the engine's settings and the command line's notes."""
    notes = state.facts["notes"]
    clustering = persistence.read_settings(state)
    undecided = notes.get("undecided", False)
    reading = Reading.from_facts(notes)
    return Settings(clustering, state.facts["columns"], reading, notes.get("scale"), undecided, not undecided)


def log_of(head: Head, notes: dict[str, Any], last_events: Events | None) -> list[Entry]:
    """A run for each that the notes tell of, and for the last. Files that were applied go to the last."""
    noted = {run["at"]: run for run in notes.get("history", []) if run["at"] <= head.run}
    entries = [_entry(head, number, noted.get(number, {})) for number in sorted({*noted, head.run} - {0})]
    if entries:
        last = entries[-1]
        events = last_events or last.run.events
        counts: dict[str, Any] = events.counts() if last_events else {}
        run = replace(last.run, rows=head.census.rows, clusters=len(head.census.ids), events=events, **counts)
        inputs = tuple(Fingerprint(digest, 0, []) for digest in notes.get("applied", []))
        entries[-1] = replace(last, run=run, inputs=inputs)
    return entries


def _entry(head: Head, number: int, noted: dict[str, Any]) -> Entry:
    settings = head.settings.clustering
    run = Run(
        number,
        datetime.fromisoformat(noted["time"]) if noted else None,
        "refresh",
        settings.eps,
        settings.min_samples,
        settings.window,
        head.settings.scale,
        rows=None,
        clusters=noted.get("clusters"),
        inserted=None,
        corrected=None,
        deleted=None,
        expired=None,
        changed=None,
        **noted.get("counts", Events().counts()),
        events=Events(
            Event(kind, id, tuple(others), size) for kind, id, others, size in noted.get("events", [])
        ),
    )
    return Entry(run, noted.get("sizes", []))


def _blanks(state: State, engine: ExactEngine) -> StoredRows:
    """They had no times, so in a window they count as having just come."""
    arrays = {
        name.removeprefix("note_"): array for name, array in state.arrays.items() if name.startswith("note_")
    }
    if "blank" not in arrays or not len(ids := Ids.from_arrays(arrays, "blank")):
        return NO_ROWS
    times = None if engine.settings.span is None else np.full(len(ids), max(engine.version.window.end, 0))
    width = engine.width or len(engine.columns or "x")
    rows = StoredRows.unclustered(Batch(np.full((len(ids), width), np.nan), ids, None, times), BLANK)
    rows.serials[:] = len(engine) + np.arange(len(ids))
    return rows.where(~engine.holds(ids))


def _with_constant_columns(settings: Clustering, rows: Batch) -> Clustering:
    """Format 1 did not list the columns that were constant when they were scaled, but gave them a spread of 1."""
    space = settings.space
    if space.shift is None or space.constant is not None or not len(rows):
        return settings
    first = rows.coordinates[0]
    constant = (
        (space.spread == 1)
        & (rows.coordinates == first).all(axis=0)
        & np.isclose(first, space.shift, 1e-9, 0)
    )
    return replace(
        settings, space=replace(space, shift=np.where(constant, first, space.shift), constant=constant)
    )
