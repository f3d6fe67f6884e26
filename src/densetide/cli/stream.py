from typing import Annotated

import typer

from densetide.cli import options as shared
from densetide.cli.options import Text, flag, option
from densetide.cli.output import check_json, keywords, progress_bar, say, show


def stream(
    input: Annotated[
        str, typer.Argument(metavar="[INPUT]", help="A file, - for standard input, or kafka://HOST/TOPIC.")
    ] = "-",
    state: Annotated[
        Text, option("Where to keep the model, and the place reached in the input.", "PATH")
    ] = None,
    id: shared.Id = None,
    columns: shared.Columns = None,
    lat: shared.Lat = None,
    lon: shared.Lon = None,
    metric: shared.Metric = None,
    scale: shared.Scale = None,
    weight: shared.Weight = None,
    time: shared.Time = None,
    eps: shared.Eps = None,
    min_weight: Annotated[
        Text,
        option("The faded weight within eps that is dense. Chosen from the data if left out.", "W", "Model"),
    ] = None,
    half_life: Annotated[
        Text,
        option(
            "Weights halve after so many rows (10000) or, with --time, so much time (15min).", "H", "Model"
        ),
    ] = None,
    window: shared.Window = None,
    density: Annotated[
        Text, option("neighborhood (the default), or leader for the paper's rule.", "RULE", "Model")
    ] = None,
    valley: Annotated[
        float | None,
        option(
            "Part clusters that touch, where the density dips by this share, such as 0.5.", "SHARE", "Model"
        ),
    ] = None,
    label_all: Annotated[bool, flag("--label-all", "Give noise its nearest cluster too.", "Model")] = False,
    max_leaders: Annotated[
        int | None, option("The bound on the summary's size (50000).", "N", "Model")
    ] = None,
    labels: Annotated[
        Text,
        option("Write id, cluster, score for each row (a file, - or kafka://HOST/TOPIC).", "OUT", "Output"),
    ] = None,
    events: Annotated[
        Text, option("Write births, merges, splits and deaths as they happen.", "OUT", "Output")
    ] = None,
    report: shared.Report = None,
    json: shared.Json = False,
    checkpoint: Annotated[
        float, typer.Option(metavar="SECONDS", min=0, help="How often to save the state.")
    ] = 30.0,
    idle_exit: Annotated[float | None, option("Stop once no row has come for so long.", "SECONDS")] = None,
    resume_after: Annotated[
        int | None,
        typer.Option(
            metavar="ROWS", min=0, help="For a file that was edited: how many of its rows were read before."
        ),
    ] = None,
    max_bad_rows: Annotated[
        int | None,
        typer.Option(metavar="N", min=0, help="Stop after more bad rows in a row than this (about 1000)."),
    ] = None,
    kafka_config: Annotated[
        Text, option("A file of Kafka client settings, one key=value a line.", "FILE")
    ] = None,
    encoding: shared.Encoding = None,
    decimal: shared.Decimal = None,
    dates: shared.Dates = None,
    delimiter: shared.Delimiter = None,
    sheet: shared.Sheet = None,
    format: shared.Format = None,
) -> None:
    """Cluster an endless stream in bounded memory, labelling each row as it comes."""
    given = keywords(locals())
    from densetide import commands
    from densetide.cli.describing import describe_stream

    check_json(json, labels, events)
    if not (labels or events or report or json or state):
        given["labels"] = "-"  # with nowhere else for a result to go, act as a filter
    with progress_bar(given["labels"], events):
        facts = commands.stream(**given, on_bad_row=lambda problem: say(f"Left out: {problem}"))
    show(facts, describe_stream, json)
