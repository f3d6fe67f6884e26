from collections.abc import Iterator
from typing import Annotated, Any

import typer

from densetide.cli import options as shared
from densetide.cli.options import Text, option
from densetide.cli.output import check_json, keywords, progress_bar, show


def predict(
    model: shared.Model,
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, or - for standard input.")],
    table: shared.Table = None,
    labels: Annotated[
        Text,
        option(
            "Write id, cluster and a stream's score here; by default, without --json, to standard output.",
            "OUT",
            "Output",
        ),
    ] = None,
    json: shared.Json = False,
    id: Annotated[Text, option("The column that names each row, if not the model's.", "COL", "Rows")] = None,
    columns: Annotated[Text, option("The coordinates, if the model has no names.", "A,B,...", "Rows")] = None,
    lat: shared.Lat = None,
    lon: shared.Lon = None,
    encoding: shared.Encoding = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    delimiter: shared.Delimiter = None,
    sheet: shared.Sheet = None,
    format: shared.Format = None,
) -> None:
    """Give new rows the cluster that they fall in. The model does not change."""
    labels = labels if labels or json else "-"
    given = keywords(locals())
    from densetide import commands

    check_json(json, labels)
    with progress_bar(labels):
        facts = commands.predict(**given)
    show(facts, _describe, json)


def _describe(facts: dict[str, Any]) -> Iterator[str]:
    clustered = facts["rows"] - facts["noise"] - facts["unclustered"]
    blank = f", {facts['unclustered']:,} not clustered (an empty coordinate)" * bool(facts["unclustered"])
    yield f"Rows: {clustered:,} in a cluster, {facts['noise']:,} noise{blank}"
