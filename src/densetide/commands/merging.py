"""The command that joins exact models."""

import os
from collections.abc import Sequence
from dataclasses import dataclass
from pathlib import Path

from densetide.commands.opening import Location
from densetide.core.events import Events
from densetide.core.id_index import contains
from densetide.exact.merging import merge_models
from densetide.jobs.summary import Standing, standing_of
from densetide.model.applied import Fingerprint
from densetide.model.rows import BLANK, NO_ROWS
from densetide.model.runs import in_force
from densetide.model.saving import load_model, save_model


@dataclass(frozen=True, eq=False, kw_only=True)
class Merged(Standing):
    events: Events
    cluster_maps: dict[
        str, dict[int, int]
    ]  # for each model but the first: its cluster ids, each to its new one


def merge(states: Sequence[Location], state: Location) -> Merged:
    """Join models of separate tables into a new state. The first keeps its cluster ids and its history."""
    paths, out = [os.fspath(path) for path in states], Path(state)
    if len(paths) < 2:
        raise ValueError("give at least two states to merge")
    if out.exists():
        is_input = any(Path(path).exists() and out.samefile(path) for path in paths)
        known = "also an input" if is_input else "there already"
        raise ValueError(f"{out} is {known}; give --state a new path, so that no model is lost")
    engine, saved, _ = load_model(paths[0])
    blanks, events, inputs = NO_ROWS, Events(), list[Fingerprint]()
    maps: dict[str, dict[int, int]] = {}
    for path in paths[1:]:
        other, theirs, _ = load_model(path)
        ours, more = saved.aside.followed_by(blanks).ids, theirs.aside.where(theirs.aside.labels == BLANK)
        if other.holds(ours).any() or (engine.holds(more.ids) | contains(ours, more.ids)).any():
            raise ValueError(f"{path}: some row ids are in both models; ids must not clash")
        try:
            changes = merge_models(engine, other)
        except ValueError as error:
            raise ValueError(f"{path}: {error}") from None
        moved = {
            old: event.cluster for event in changes.events if event.kind == "merged" for old in event.others
        }
        maps = {
            known: {old: moved.get(new, new) for old, new in pairs.items()} for known, pairs in maps.items()
        }
        maps[path], blanks = changes.cluster_map, blanks.followed_by(more)
        events += changes.events
        inputs += [each for entry in in_force(theirs.model()[0].log()) for each in entry.inputs]
    saved = save_model(engine, saved, out, {}, "merge", blanks, tuple(inputs))
    return Merged(**standing_of(saved.model()[0]), events=events, cluster_maps=maps)
