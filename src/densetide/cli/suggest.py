from typing import Annotated

import typer

from densetide.cli import options as shared
from densetide.cli.options import option
from densetide.cli.output import progress_bar, show


def suggest(
    inputs: Annotated[list[str], typer.Argument(metavar="INPUT...", help="Files, or - for standard input.")],
    id: shared.Id = None,
    columns: shared.Columns = None,
    lat: shared.Lat = None,
    lon: shared.Lon = None,
    metric: shared.Metric = None,
    scale: shared.Scale = None,
    weight: shared.Weight = None,
    time: shared.Time = None,
    min_samples: Annotated[int | None, option("Keep this, and choose only eps.", "N", "Model")] = None,
    json: shared.Json = False,
    encoding: shared.Encoding = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    delimiter: shared.Delimiter = None,
    sheet: shared.Sheet = None,
    format: shared.Format = None,
) -> None:
    """Choose --eps and --min-samples from the data, and show the alternatives."""
    given = dict(locals())
    from densetide.jobs.suggest import describe_suggestion, suggest_for_files
    from densetide.model.options import RowOptions

    with progress_bar():
        facts = suggest_for_files(inputs, RowOptions.among(given), min_samples)
    show(facts, describe_suggestion, json)
    if not json:
        print(f"--eps {facts['eps']} --min-samples {facts['min_samples']}")
