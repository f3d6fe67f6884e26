"""One refresh. The client only plans: it sees samples, file names and a few numbers for each cluster."""

from collections import Counter
from collections.abc import Iterator
from contextlib import suppress
from dataclasses import dataclass, replace
from functools import partial
from typing import Any, NamedTuple

import numpy as np

from densetide.core.events import Events
from densetide.distributed.balancing import balance, check_columns
from densetide.distributed.folder import Folder, Ref, Run, deliver
from densetide.distributed.intake import Change, nothing_of, take_in
from densetide.distributed.joining import Passage, Tally, connect, link, name_clusters, tally
from densetide.distributed.manifest import PARTITION_ROWS, Manifest, read_manifest
from densetide.distributed.outputs import changes_part, check_outputs, label_parts, write_parts
from densetide.distributed.partition import Applied, Ground, apply, route
from densetide.distributed.resolving import Flow, Resolved
from densetide.distributed.tiling import Sample, halo_width
from densetide.distributed.workers import Workers, connected
from densetide.exact.changes import Changes, Counts
from densetide.jobs.advice import settings_advice, shape_advice
from densetide.jobs.summary import refresh_facts
from densetide.jobs.table import ClusteredTable, ModelOptions, refuse_purge
from densetide.model.options import RowOptions
from densetide.model.requests import NO_IDS

MAX_PARTITIONS = 10_000


@dataclass(frozen=True)
class Options:
    rows: RowOptions
    model: ModelOptions
    partitions: int | None = None
    partition_rows: int | None = None
    allow_purge: bool = False
    dry_run: bool = False
    labels: str | None = None
    changes: str | None = None


class Outcome(NamedTuple):
    manifest: Manifest
    events: Events
    passages: list[Passage]
    changed: list[int]  # how many labels, in each partition


def refresh(folder: Folder, scheduler: Any, change: Change, options: Options) -> dict[str, Any]:
    """Returns the facts of the run. The commit comes last: if an output fails, a rerun yields it again."""
    check_outputs(folder, [options.labels, options.changes])
    _open(folder, options)  # refuse wrong options before anything is made
    with connected(scheduler) as workers, folder.exclusive():
        old, table = _open(folder, options)
        run = Run.building(folder, old.generation + 1)
        try:
            return _refresh(workers, run, old, table, change, options)
        finally:
            with suppress(OSError, ValueError):  # what is left now goes after the next commit
                latest = read_manifest(folder)
                folder.sweep(latest.generation, latest.files(), run.prefix)


def _open(folder: Folder, options: Options) -> tuple[Manifest, ClusteredTable]:
    old = read_manifest(folder)
    table = ClusteredTable(old.table, options.rows, options.model)
    if table.layout.id is None:
        raise ValueError("on Dask, rows have no order to be numbered by: name a unique column with --id")
    if table.notes.get("undecided"):
        raise ValueError("on Dask, give --eps; densetide suggest finds one from a region that fits in memory")
    if options.partitions is not None and not 1 <= options.partitions <= MAX_PARTITIONS:
        raise ValueError(f"--partitions must be from 1 to {MAX_PARTITIONS:,}, not {options.partitions}")
    if options.partition_rows is not None and options.partition_rows < 2:
        raise ValueError(f"partition_rows must be at least 2, not {options.partition_rows}")
    check_columns(len(table.layout.columns))
    return replace(old, partition_rows=int(options.partition_rows or old.partition_rows)), table


def _refresh(
    workers: Workers, run: Run, old: Manifest, table: ClusteredTable, change: Change, options: Options
) -> dict[str, Any]:
    resolved = take_in(workers, run, old, table, change)
    counts = Counts(*map(sum, zip(*(each.counts for each in resolved), strict=True)))
    changes = Changes.none(counts, NO_IDS)
    if not options.allow_purge:
        refuse_purge(changes, old.rows, old.rows + counts.inserted - counts.deleted)
    if blocks := [each.moments for each in resolved if each.moments]:
        settings = table.engine.settings
        space = settings.space.scaled_by(blocks, table.notes["scale"])
        table.engine.settings = replace(settings, space=space)

    ground, sources, applied = _update_partitions(workers, run, old, table, resolved, options.partitions or 1)
    outcome = _join_partitions(workers, ground, old, sources, applied)
    new = replace(
        outcome.manifest,
        generation=old.generation + 1,
        table=table.state(),
        buckets=tuple(each.bucket for each in resolved),
        batches=old.batches + any(counts[:3]),
        text_ids=old.text_ids or any(each.text_ids for each in resolved),
    )

    if options.labels:
        write_parts(workers, options.labels, label_parts(run.folder, new, ground.nothing))
    if options.changes:
        moved = [each for each, count in zip(outcome.passages, outcome.changed, strict=True) if count]
        parts: Any = [partial(changes_part, each, new.text_ids) for each in moved or outcome.passages[:1]]
        write_parts(workers, options.changes, parts)
    changes.events = outcome.events
    facts = refresh_facts(table, changes, options.dry_run) | new.facts()
    if not options.dry_run:
        run.folder.commit(new.generation, new.state())
    return facts | {
        "changed": sum(outcome.changed),
        "rewritten": len(applied),
        "advice": _advice(facts) + settings_advice(table),
    }


def _advice(facts: dict[str, Any]) -> list[str]:
    rows = facts["rows"]
    return shape_advice(facts["noise"] / rows, facts["largest"] / rows, "--min-samples") if rows else []


def _update_partitions(
    workers: Workers, run: Run, old: Manifest, table: ClusteredTable, resolved: list[Resolved], least: int
) -> tuple[Ground, list[int], dict[int, Applied]]:
    settings = table.engine.settings
    flows = [each.added for each in resolved], [each.removed for each in resolved]
    samples = [Sample.joined([flow.sample for flow in kind]) for kind in flows]
    added, removed = (
        Sample(np.nan_to_num(settings.space.project(rows)), amounts) for rows, amounts in samples
    )
    tiling, sources = balance(workers, run.folder, old, settings, added, removed, least)
    ground, heirs = Ground(run, settings, tiling, nothing_of(table)), Counter(sources)

    adds, removals = ([(ground, files) for files in _loads(kind)] for kind in flows)
    bundles = workers.map("routing", route, adds + removals)
    adding, removing = deliver(bundles[: len(adds)]), deliver(bundles[len(adds) :])
    run.discard("change")
    calls = {
        number: (
            ground,
            number,
            old.partitions[source],
            heirs[source] > 1,
            adding.get(number, []),
            removing.get(number, []),
        )
        for number, source in enumerate(sources)
        if heirs[source] > 1 or number in adding or number in removing
    }
    applied = workers.each("clustering", apply, calls)
    run.discard("share")
    return ground, sources, applied


def _loads(flows: list[Flow]) -> Iterator[list[Ref]]:
    """A small change is in many small files; one task takes several."""
    files: list[Ref] = []
    rows = 0
    for flow in flows:
        if files and rows + flow.rows > PARTITION_ROWS:
            yield files
            files, rows = [], 0
        if flow.file:
            files.append(flow.file)
            rows += flow.rows
    if files:
        yield files


def _join_partitions(
    workers: Workers, ground: Ground, old: Manifest, sources: list[int], applied: dict[int, Applied]
) -> Outcome:
    tiling, halo = ground.tiling, halo_width(ground.settings)
    numbers = range(len(tiling))
    partitions = [
        applied[number].partition if number in applied else old.partitions[number] for number in numbers
    ]
    calls = {
        number: (ground, number, {other: partitions[other].seam for other in tiling.neighbours(number, halo)})
        for number in {other for number in applied for other in tiling.neighbours(number, halo)}
        if partitions[number].seam
    }
    for number, links in workers.each("linking", link, calls).items():
        partitions[number] = partitions[number]._replace(links=links)
    starts = np.cumsum([0, *(len(each.sizes) for each in partitions)])
    [cluster_of] = workers.map("joining", connect, [(starts, [each.links for each in partitions])])
    clusters = np.split(cluster_of, starts[1:-1])

    told = deliver(each.departures for each in applied.values())
    passages = [
        Passage(
            ground.run.folder,
            tiling,
            number,
            old.partitions[source],
            partitions[number],
            told.get(number, []),
        )
        for number, source in enumerate(sources)
    ]
    counted = workers.each(
        "comparing", tally, {number: (passages[number],) for number in applied if old.rows}
    )
    tallies = [counted.get(number) or Tally.unchanged(partitions[number]) for number in numbers]
    # The first clusters are numbered by their first core row, as on one machine.
    keys = (
        [each.anchors for each in partitions]
        if old.rows
        else [each.first_places for each in applied.values()]
    )
    anchors = np.concatenate([key for key in keys if key is not None and len(key)] or [np.empty((0, 1))])
    lineage = name_clusters(
        old, np.concatenate([each.sizes for each in partitions]), anchors, clusters, tallies
    )

    named = tuple(
        each._replace(ids=lineage.ids[local]) for each, local in zip(partitions, clusters, strict=True)
    )
    return Outcome(
        replace(old, tiling=tiling, partitions=named, next_cluster=lineage.next_id),
        lineage.events,
        [passage._replace(partition=each) for passage, each in zip(passages, named, strict=True)],
        [
            counts.changed(each) if old.rows else each.rows
            for counts, each in zip(tallies, named, strict=True)
        ],
    )
