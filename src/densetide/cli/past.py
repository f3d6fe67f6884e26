"""history and export."""

from json import dumps
from typing import Annotated

from densetide.cli import options as shared
from densetide.cli.options import Text, option
from densetide.cli.output import check_json, keywords, progress_bar, show


def history(
    model: shared.Model,
    table: shared.Table = None,
    cluster: Annotated[int | None, option("Show this cluster's lineage and sizes instead.", "N")] = None,
    json: shared.Json = False,
) -> None:
    """List a model's runs or a stream's checkpoints, or what became of one cluster."""
    from densetide import commands
    from densetide.cli.describing_past import describe_cluster, describe_history

    facts = commands.history(model, table, cluster=cluster)
    print(
        dumps(facts)
        if json
        else "\n".join((describe_history if cluster is None else describe_cluster)(facts))
    )


def export(
    model: shared.Model,
    table: shared.Table = None,
    run: Annotated[
        int | None, option("The model as it was after this run; by default, the last.", "N")
    ] = None,
    as_of: Annotated[
        Text, option("After the last run by this date or time, in UTC unless it says.", "DATE")
    ] = None,
    since: Annotated[int | None, option("Changes and events are all that came after this run.", "N")] = None,
    labels: shared.Labels = None,
    changes: shared.Changes = None,
    events: shared.Events = None,
    clusters: shared.Clusters = None,
    json: shared.Json = False,
) -> None:
    """Write a model's labels, changes, events or clusters, as they are or as they were."""
    given = keywords(locals())
    from densetide import commands
    from densetide.cli.describing_past import describe_export

    check_json(json, labels, changes, events, clusters)
    with progress_bar(labels, changes, events, clusters):
        facts = commands.export(**given)
    show(facts, describe_export, json)
