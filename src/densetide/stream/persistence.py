"""A stream engine as a state, and back."""

import math
from dataclasses import replace
from typing import get_args

import numpy as np

from densetide.core.clock import Clock
from densetide.core.events import Events
from densetide.core.metrics import MAX_COLUMNS, Space
from densetide.core.state import State, require, require_counts, sound_state
from densetide.dbscan.clustering import NOISE
from densetide.stream.engine import StreamEngine
from densetide.stream.jumps import NO_ROWS, Held
from densetide.stream.leaders import CHILDREN, MICRO, MINI, Summary, from_summary, to_summary
from densetide.stream.memory import Memory
from densetide.stream.offline import Roster
from densetide.stream.online import Arrivals
from densetide.stream.settings import Choice, Settings
from densetide.stream.warmup import LAST_MILESTONE, joined

ENGINE = "stream"

_RECORDS = {"micro": (MICRO, ("serial", "rows", "children")), "mini": (MINI, ("serial", "cluster"))}
_PLAIN = ("clock", "columns", "clustered_at", "overflowed")


def to_state(engine: StreamEngine) -> State:
    given = {f"given_{name}": array for name, array in engine.space.arrays().items()}
    state = State(
        ENGINE, {"settings": engine.settings.facts(), "columns": engine.columns, "memory": None}, given
    )
    with engine.lock:
        if engine.memory:
            memory = engine.recluster()[0]  # or each reader of this state would name the clusters anew
            for kind, rows in engine.held._asdict().items():
                if len(rows.values):
                    state.arrays |= {f"{kind}_{name}": array for name, array in rows._asdict().items()}
            summary, choice, roster = to_summary(memory.leaders), memory.choice, memory.roster
            state.facts["memory"] = {name: getattr(memory, name) for name in _PLAIN} | {
                "counters": summary.counters,
                "choice": {name: getattr(choice, name) for name in Choice._fields[1:]},
                "next_cluster": roster.next_id,
                "warned": list(memory.warned),
            }
            for records, (kind, (_, names)) in zip(
                (summary.micros, summary.minis), _RECORDS.items(), strict=True
            ):
                state.arrays |= {f"{kind}_{name}": records[name] for name in names}
            state.arrays |= {
                name: getattr(summary, name) for name in ("centres", "weights", "means", "variances")
            }
            state.arrays |= {
                "cluster_ids": roster.ids,
                "cluster_weights": roster.weights,
                "born": roster.born,
            }
            state.arrays |= choice.space.arrays() | memory.events.arrays()
            if memory.first_rows is not None:
                state.arrays |= {
                    f"first_{name}": array for name, array in joined(memory.first_rows)._asdict().items()
                }
    return state


def from_state(state: State, threads: int = 1) -> StreamEngine:
    with sound_state(state, ENGINE):
        engine = StreamEngine(Settings(**state.facts["settings"]), threads, state.facts["columns"])
        given = {name[6:]: array for name, array in state.arrays.items() if name.startswith("given_")}
        engine.space = Space.from_arrays(engine.settings.metric, given)
        if state.facts["memory"] is not None:
            engine.memory = _read_memory(state, engine.settings)
            require(len(engine.columns or ()) in (0, engine.width), "the columns")
            engine.held = Held(*(_read_held(state, kind, engine.width) for kind in Held._fields))
            require(len(engine.held.earliest.times) in (0, engine.rows), "the earliest rows")
        return engine


def _read_held(state: State, kind: str, width: int) -> Arrivals:
    if f"{kind}_values" not in state.arrays:
        return NO_ROWS
    values = state.array(f"{kind}_values", np.float64, None, width)
    others = (state.array(f"{kind}_{name}", np.float64, len(values)) for name in Arrivals._fields[1:])
    return Arrivals(values, *others)


def _read_memory(state: State, settings: Settings) -> Memory:
    facts = state.facts["memory"]
    choice = Choice(Space.from_arrays(settings.metric, state.arrays), **facts["choice"])
    counters = facts["counters"]
    require_counts(
        facts["columns"], facts["clustered_at"], facts["next_cluster"], counters["rows"], counters["weighed"]
    )
    require(
        all(map(math.isfinite, [*counters.values(), *choice[1:]])) and min(choice[1:3]) > 0, "the counters"
    )
    require(facts["clock"] in get_args(Clock) and counters["origin"] <= counters["now"], "the counters")
    require(0 < facts["columns"] <= MAX_COLUMNS, "the columns")
    choice.space.require_width(facts["columns"])
    ids = state.array("cluster_ids", np.int64, None)
    weights = state.array("cluster_weights", np.float64, len(ids))
    born = state.array("born", np.int64, len(ids))
    summary, first_rows, waiting = _read_summary(state, settings, facts["columns"]), None, 0
    require(
        np.isin(summary.minis["cluster"], np.append(ids, NOISE)).all() and (np.diff(ids) > 0).all(),
        "the clusters",
    )
    if (space := choice.space).spread is not None and space.elastic is None:
        # A state that does not list the columns that were constant gave them a spread of 1.
        elastic = (space.spread == 1) & (np.abs(summary.means[:, 0]) < 1e-9).all(axis=0)
        choice = choice._replace(space=replace(space, elastic=elastic))
    if "first_values" in state.arrays:
        values = state.array("first_values", np.float64, None, facts["columns"])
        times = state.array("first_times", np.float64, 0 if facts["clock"] == "rows" else len(values))
        first_rows = (Arrivals(values, state.array("first_weights", np.float64, len(values)), times),)
        waiting = len(values) - int(summary.counters["rows"])
        require(waiting >= 0 and 0 < len(values) < LAST_MILESTONE, "the first rows")
    return Memory(
        choice,
        settings.rules(choice),
        from_summary(summary),
        first_rows=first_rows,
        waiting=waiting,
        newest_waiting=float(first_rows[0].times.max(initial=-math.inf)) if first_rows else -math.inf,
        warned=tuple(facts["warned"]),
        roster=Roster(ids, weights, born, facts["next_cluster"]),
        events=Events.from_arrays(state.arrays),
        **{name: facts[name] for name in _PLAIN},
    )


def _read_summary(state: State, settings: Settings, columns: int) -> Summary:
    like, parts = settings.empty_leaders(columns), {}
    for kind, (dtype, names) in _RECORDS.items():
        parts[f"{kind}s"] = records = np.zeros(len(state.arrays[f"{kind}_serial"]), dtype)
        for name in names:
            records[name] = state.array(f"{kind}_{name}", np.int64, len(records))
    children = parts["micros"]["children"]
    require(
        ((children > 0) & (children <= CHILDREN)).all() and children.sum() == len(parts["minis"]),
        "the leaders",
    )
    for name, owner in (
        ("centres", "micros"),
        ("weights", "minis"),
        ("means", "minis"),
        ("variances", "minis"),
    ):
        parts[name] = state.array(name, np.float64, len(parts[owner]), *getattr(like, name).shape[1:])
        require(np.isfinite(parts[name]).all(), f"the {name}")
    return Summary(**parts, counters=state.facts["memory"]["counters"])
