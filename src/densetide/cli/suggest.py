from collections.abc import Iterator
from typing import Annotated, Any

import typer

from densetide.cli import options as shared
from densetide.cli.options import option
from densetide.cli.output import keywords, progress_bar, show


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
    given = keywords(locals())
    from densetide import commands

    with progress_bar():
        facts = commands.suggest(**given)
    show(facts, _describe, json)
    if not json:
        print(f"--eps {facts.eps} --min-samples {facts.min_samples}")


def _describe(facts: dict[str, Any]) -> Iterator[str]:
    from densetide.report.words import counted

    sampled = f"a sample of {facts['sampled']:,} of " * (facts["sampled"] < facts["rows"])
    yield f"Tried {counted(len(facts['evidence']), 'setting')} on {sampled}{counted(facts['rows'], 'row')}"
    if facts["unclustered"]:
        yield f"Left out {counted(facts['unclustered'], 'row')} with an empty coordinate"
    yield f"{'eps':>10}  min-samples  clusters  noise  largest  stability"
    for place, row in enumerate(facts["alternatives"]):
        yield (
            f"{row['eps']:>10}  {row['min_samples']:>11}  {row['clusters']:>8,}  {row['noise']:>5.0%}"
            f"  {row['largest']:>7.0%}  {row['stability']:>9.3f}{'' if place else '  suggested'}"
        )
    yield from (f"Note: {line}" for line in facts["advice"])
