"""undo and retune."""

from typing import Annotated

from densetide.cli import options as shared
from densetide.cli.options import Text, option
from densetide.cli.output import check_json, keywords, progress_bar, show


def undo(
    model: shared.Model,
    table: shared.Table = None,
    to_run: Annotated[
        int | None, option("The run to go back to; by default, the one before the last.", "N")
    ] = None,
    dry_run: shared.DryRun = False,
    labels: shared.Labels = None,
    changes: shared.Changes = None,
    events: shared.Events = None,
    clusters: shared.Clusters = None,
    json: shared.Json = False,
    scheduler: shared.Scheduler = None,
    wait: shared.Wait = 60.0,
) -> None:
    """Bring back the rows, settings and cluster ids of an earlier run, as a new run."""
    given = keywords(locals())
    from densetide import commands
    from densetide.cli.describing import describe_run

    check_json(json, labels, changes, events, clusters)
    with progress_bar(labels, changes, events, clusters):
        facts = commands.undo(**given)
    show(facts, describe_run, json)


def retune(
    model: shared.Model,
    table: shared.Table = None,
    eps: Annotated[Text, option("The new radius; for places, with a unit (500m, 2km).", "E", "Model")] = None,
    min_samples: Annotated[
        int | None, option("The rows within eps that make a row core.", "N", "Model")
    ] = None,
    scale: Annotated[
        Text, option("standard or minmax, fixed anew by the model's rows; or none.", "KIND", "Model")
    ] = None,
    window: Annotated[
        Text, option("The new window, in rows or in time (30d); or none.", "W", "Model")
    ] = None,
    dry_run: shared.DryRun = False,
    labels: shared.Labels = None,
    changes: shared.Changes = None,
    events: shared.Events = None,
    clusters: shared.Clusters = None,
    json: shared.Json = False,
    scheduler: shared.Scheduler = None,
    wait: shared.Wait = 60.0,
) -> None:
    """Change a model's settings, and keep its cluster ids."""
    given = keywords(locals())
    from densetide import commands
    from densetide.cli.describing import describe_run

    check_json(json, labels, changes, events, clusters)
    with progress_bar(labels, changes, events, clusters):
        facts = commands.retune(**given)
    show(facts, describe_run, json)
