"""What ``info`` and a run of an exact model report."""

from dataclasses import dataclass, field
from typing import Any, NamedTuple

from densetide.core.events import Events
from densetide.core.results import Result
from densetide.exact.changes import Counts
from densetide.jobs.advice import settings_advice, table_advice
from densetide.model.model import Model
from densetide.model.runs import Run
from densetide.model.table import Plan


@dataclass(frozen=True, eq=False, kw_only=True)
class Standing(Result):
    """An exact model as it is now."""

    engine: str = "exact"
    rows: int  # those that are clustered, noise included
    clusters: int
    noise: int
    largest: int
    unclustered: int  # rows with an empty coordinate
    set_aside: int  # rows that are dated far ahead
    batches: int
    run: int  # the last one
    settings: dict[str, Any]
    advice: list[str]
    partitions: int | None = None  # on Dask
    halo_rows: int | None = None


@dataclass(frozen=True, eq=False, kw_only=True)
class Info(Standing):
    oldest_run: int  # the earliest that can be exported, or gone back to
    format: int
    bytes: int


@dataclass(frozen=True, eq=False, kw_only=True)
class Summary(Standing):
    """What a refresh, an undo or a retune did, and the model afterwards."""

    is_run: bool  # whether it changed the model
    repeats: int | None = None  # the last run, if its input came again; its outputs were written again
    restores: int | None = None  # the run that an undo went back to
    inserted: int
    corrected: int
    deleted: int
    expired: int
    unchanged: int
    unknown: int  # ids to delete that the model did not have
    changed: int  # how many rows' labels
    born: int
    died: int
    merged: int
    split: int
    events: Events
    dry_run: bool
    new_model: bool
    eps_chosen: bool = False
    outputs: list[str] = field(default_factory=list)
    skipped: list[str] = field(default_factory=list)  # inputs whose rows were all applied before
    read: int | None = None  # rows of a database's table
    rewritten: int | None = None  # on Dask: partitions


def standing_of(model: Model) -> dict[str, Any]:
    """The fields of ``Standing``, from the head alone."""
    head, census = model.head, model.head.census
    return {
        "rows": census.rows,
        "clusters": len(census.ids),
        "noise": census.noise,
        "largest": int(census.sizes.max(initial=0)),
        "unclustered": census.blank,
        "set_aside": census.waiting,
        "batches": head.counters.batches,
        "run": head.run,
        "settings": head.settings.shown(),
        "advice": settings_advice(head.settings),
    }


def info_of(model: Model) -> Info:
    """The rows are read too, so that damage shows."""
    standing = standing_of(model)
    standing.update(each for each in model.table.figures().items() if each[0] in Info.__dataclass_fields__)
    return Info(**standing, oldest_run=model.head.oldest_run, format=model.format, bytes=model.store.size())


class Act(NamedTuple):
    """What was just done to a model."""

    run: Run | None  # None if nothing changed
    counts: Counts
    plan: Plan | None = None  # for a refresh
    repeats: int | None = None
    eps_chosen: bool = False


def summarise(model: Model, act: Act, dry_run: bool, outputs: list[str]) -> Summary:
    run, plan, facts = act.run, act.plan, standing_of(model)
    events = run.events if run else Events()
    facts["advice"] = (plan.set_aside if plan else []) + facts["advice"] + table_advice(model)
    for figures in (
        act.counts._asdict(),
        events.counts(),
        model.table.figures(),
        plan.figures if plan else {},
    ):
        facts.update(figures)
    return Summary(
        **facts,
        is_run=run is not None,
        repeats=act.repeats,
        restores=run.restores if run else None,
        changed=(run and run.changed) or 0,
        events=events,
        dry_run=dry_run,
        new_model=model.is_new,
        eps_chosen=act.eps_chosen,
        outputs=outputs,
        skipped=plan.skipped if plan else [],
    )
