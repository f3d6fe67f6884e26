"""Runs that bring no rows: undo and retune."""

from dataclasses import replace
from functools import reduce

from densetide.exact.retuning import Retuning
from densetide.jobs.outputs import Outputs
from densetide.jobs.refresh import conclude
from densetide.jobs.summary import Act, Summary
from densetide.model.delta import Delta
from densetide.model.head import Head
from densetide.model.model import Model
from densetide.model.rows import NO_ROWS, StoredRows
from densetide.model.table import Outcome
from densetide.runtime.threads import announce


def undo(model: Model, to_run: int | None, outputs: Outputs, dry_run: bool) -> Summary:
    """A new run that brings back the rows, settings, labels and cluster ids of an earlier one."""
    now = model.head
    if to_run is None and now.run == 1:
        raise ValueError("run 1 made the model, so there is nothing before it to go back to")
    to_run = now.run - 1 if to_run is None else to_run
    model.require_kept(to_run)
    announce("going back")
    then, later = _restored(model.head_at(to_run), now), Delta.net(model.change(to_run))
    touched = reduce(StoredRows.followed_by, (rows.among(later.ids) for rows in model.table.parts()), NO_ROWS)
    delta = Delta.between(touched, later.stayed(touched)[1].followed_by(later.removed()))
    model.table.rewind(now, later, then)
    outcome = Outcome(then, delta.counts(), len(delta.relabelled()), [delta] * bool(len(delta)), None)
    run = model.record("undo", outcome, restores=to_run)
    return conclude(model, Act(run, outcome.counts), outputs, dry_run)


def _restored(then: Head, now: Head) -> Head:
    """Counters never go back, so an id that an undone run made is not given again."""
    settings = replace(then.settings, columns=now.settings.columns, reading=now.settings.reading)
    counters = now.counters._replace(clock=then.counters.clock)
    settings = settings.keeping(now.settings.keep_runs)
    return replace(then, settings=settings, counters=counters, run=now.run, oldest=now.oldest)


def retune(model: Model, retuning: Retuning, outputs: Outputs, dry_run: bool) -> Summary:
    """Cluster the rows again under other settings, and carry the ids over."""
    announce("clustering")
    outcome = model.table.retune(model.head, retuning)
    return conclude(model, Act(model.record("retune", outcome), outcome.counts), outputs, dry_run)
