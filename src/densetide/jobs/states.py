"""Commands that read state files and no rows: info and merge."""

import warnings
from collections.abc import Sequence
from pathlib import Path
from typing import Any

from densetide.core.files import locked
from densetide.core.id_index import contains
from densetide.core.places import swapped_places
from densetide.core.state import VERSION, State, load_state, save_state
from densetide.exact.merging import merge_models
from densetide.jobs.history import record_run
from densetide.jobs.options import RowOptions
from densetide.jobs.stream_setup import stream_facts
from densetide.jobs.summary import table_facts
from densetide.jobs.table import ClusteredTable, ModelOptions
from densetide.stream import persistence


def open_table(state: State) -> ClusteredTable:
    """A model saved from Python may have no column names; they are then numbered."""
    width = state.arrays["coordinates"].shape[-1] if "coordinates" in state.arrays else 0
    unnamed = not state.facts.get("columns")
    table = ClusteredTable(
        state, RowOptions(columns=",".join(map(str, range(width or 1))) if unnamed else None), ModelOptions()
    )
    if unnamed:
        table.engine.columns = None
    if "layout" not in state.facts["notes"]:
        del table.notes["layout"]
    return table


def open_model(path: str) -> Any:
    """The engine that a state file holds, of either kind."""
    state = load_state(path)
    engine: Any = (
        persistence.from_state(state) if state.engine == persistence.ENGINE else open_table(state).engine
    )
    if swapped := swapped_places(engine.settings.space.metric, engine.columns, engine.notes.facts):
        warnings.warn(swapped, stacklevel=2)
    return engine


def info(path: str) -> dict[str, Any]:
    state = load_state(path)
    facts = (
        stream_facts(persistence.from_state(state))
        if state.engine == persistence.ENGINE
        else table_facts(open_table(state))
    )
    return facts | {"format": VERSION, "bytes": Path(path).stat().st_size}


def merge(paths: Sequence[str], out: str) -> dict[str, Any]:
    """The first model keeps its cluster ids, and takes in each of the others in turn."""
    if len(paths) < 2:
        raise ValueError("give at least two states to merge")
    if Path(out).exists():
        known = (
            "also an input"
            if any(Path(path).exists() and Path(out).samefile(path) for path in paths)
            else "there already"
        )
        raise ValueError(f"{out} is {known}; give --state a new path, so that no model is lost")
    with locked(out):
        maps: dict[str, dict[int, int]] = {}
        table, events = open_table(load_state(paths[0])), []
        for path in paths[1:]:
            other = open_table(load_state(path))
            for mine, theirs in ((table, other), (other, table)):
                if (
                    len(mine.blank)
                    and contains(theirs.engine.standings()[0].followed_by(theirs.blank), mine.blank).any()
                ):
                    raise ValueError(f"{path}: some row ids are in both models; ids must not clash")
            try:
                changes = merge_models(table.engine, other.engine)
            except ValueError as error:
                raise ValueError(f"{path}: {error}") from None
            moved = {
                old: event.cluster
                for event in changes.events
                if event.kind == "merged"
                for old in event.others
            }
            maps = {
                known: {old: moved.get(new, new) for old, new in pairs.items()}
                for known, pairs in maps.items()
            }
            maps[path], table.blanks = changes.cluster_map, table.blanks.followed_by(other.blanks)
            for name in ("applied", "inputs"):
                table.notes[name] = table.notes.get(name, []) + other.notes.get(name, [])
            record_run(
                table.notes,
                table.engine.version.counters.batches,
                table.engine.cluster_sizes(),
                changes.events,
            )
            events += [event._asdict() for event in changes.events]
        save_state(table.state(), out)
        return table_facts(table) | {"events": events, "cluster_maps": maps}
