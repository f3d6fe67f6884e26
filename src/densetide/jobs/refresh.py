"""The one refresh, whether the rows come from files, a database or Dask.

    source -> request -> plan -> outcome -> run -> outputs -> commit

Every refusal comes by the end of the plan, before anything has changed.
"""

from collections.abc import Callable
from dataclasses import dataclass
from typing import Any

from densetide.exact.changes import Counts
from densetide.exact.window import confirms
from densetide.jobs.outputs import Outputs
from densetide.jobs.summary import Act, Summary, summarise
from densetide.model.model import Model
from densetide.model.table import Plan
from densetide.runtime.threads import announce

#: Reads a request of the kind that the model's table takes.
Source = Callable[[Model], Any]


@dataclass(frozen=True)
class Guards:
    allow_purge: bool = False
    dry_run: bool = False


def refresh(source: Source, model: Model, outputs: Outputs, guards: Guards) -> Summary:
    """The commit comes last, so if an output fails, the same run can be made again."""
    announce("reading")
    request = source(model)
    announce("comparing")
    was_undecided, plan = model.settings.undecided, model.table.plan(model.head, request)
    run, counts, repeats = None, plan.counts, _repeated_run(model, plan)
    if repeats:
        counts = Counts(0, 0, 0, 0, counts.inserted + counts.corrected + counts.unchanged, counts.unknown)
    else:
        if not guards.allow_purge:
            _refuse_purge(counts, model.head.census.rows, plan.rows)
        announce("clustering")
        run = model.record("refresh", plan.apply(), plan.digest, plan.inputs)
    chose = was_undecided and not model.settings.undecided
    return conclude(model, Act(run, counts, plan, repeats, chose), outputs, guards.dry_run)


def conclude(model: Model, act: Act, outputs: Outputs, dry_run: bool) -> Summary:
    """Write the outputs of the run that was just recorded, or of the one that is repeated, and commit."""
    announce("writing")
    last = model.head.run
    outputs.write(model, since=last - 1 if act.run or act.repeats else last)
    summary = summarise(model, act, dry_run, outputs.paths)
    if not dry_run:
        model.commit()
    return summary


def _repeated_run(model: Model, plan: Plan) -> int | None:
    """The last run, if this is its input again, as when a job is retried."""
    if plan.digest and model.head.run and model.log(model.head.run)[0].digest == plan.digest:
        return model.head.run
    return None


def _refuse_purge(counts: Counts, before: int, after: int) -> None:
    """A window may turn over its rows, or follow a confirmed jump; but a few rows must not nearly empty it."""
    is_jump = after <= counts.inserted + counts.corrected + counts.unchanged and confirms(after, before)
    if 2 * counts.deleted > before:
        problem = f"this would remove {counts.deleted:,} of the {before:,} rows. Is the input complete?"
    elif counts.expired and 10 * after < before and not is_jump:
        problem = (
            f"the window would keep only {after:,} rows, down from {before:,}. Is a time in the far future?"
        )
    else:
        return
    raise ValueError(f"{problem} Nothing was changed; if this is meant, add --allow-purge")
