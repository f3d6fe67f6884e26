"""Options that several commands share."""

from typing import Annotated, Any

import typer


def option(help: str, metavar: str, panel: str | None = None) -> Any:
    return typer.Option(help=help, metavar=metavar, rich_help_panel=panel, show_default=False)


def flag(name: str, help: str, panel: str | None = None) -> Any:
    return typer.Option(name, help=help, rich_help_panel=panel)


Text = str | None

Id = Annotated[
    Text, option("The column that names each row. Without it, rows are numbered from 0.", "COL", "Rows")
]
Columns = Annotated[Text, option("The columns to cluster.", "A,B,...", "Rows")]
Lat = Annotated[Text, option("The latitude column, in degrees.", "COL", "Rows")]
Lon = Annotated[Text, option("The longitude column, in degrees.", "COL", "Rows")]
Metric = Annotated[
    Text,
    option(
        "euclidean, manhattan, chebyshev, cosine, haversine (the default with --lat) or, for a stream, mahalanobis.",
        "NAME",
        "Rows",
    ),
]
Scale = Annotated[
    Text, option("Put the columns on one scale, fixed by the first run: standard or minmax.", "KIND", "Rows")
]
Weight = Annotated[Text, option("The column of row weights.", "COL", "Rows")]
Time = Annotated[Text, option("The column of dates, or of numbers, that time is counted in.", "COL", "Rows")]

Encoding = Annotated[Text, option("The text encoding, if not UTF-8.", "NAME", "Files")]
Decimal = Annotated[
    Text, option("The decimal mark, if the file leaves it open: point or comma.", "MARK", "Files")
]
Dates = Annotated[
    Text, option("The order of dates, if the file leaves it open: dmy or mdy.", "ORDER", "Files")
]
Delimiter = Annotated[Text, option("The delimiter, if not a comma, semicolon, tab or pipe.", "CHAR", "Files")]
Sheet = Annotated[Text, option("The sheet of a workbook.", "NAME", "Files")]
Format = Annotated[Text, option("csv, jsonl, parquet or xlsx, if the name does not say.", "NAME", "Files")]

Eps = Annotated[
    Text,
    option(
        "The neighbourhood's radius; for places, with a unit (500m, 2km). Chosen from the data if left out.",
        "E",
        "Model",
    ),
]
MinSamples = Annotated[
    int | None, option("The rows within eps that make a row core; 5 if only --eps is given.", "N", "Model")
]
Window = Annotated[
    Text, option("Keep only the latest so many rows or, with --time, so much time (30d).", "W", "Model")
]

AllowPurge = Annotated[bool, flag("--allow-purge", "Allow a run that removes more than half of the rows.")]
DryRun = Annotated[bool, flag("--dry-run", "Say what would change, and leave the state as it is.")]
Report = Annotated[Text, option("Write a page that shows the clusters.", "OUT.html", "Output")]
Json = Annotated[bool, flag("--json", "Print the summary as JSON on standard output.", "Output")]
Labels = Annotated[
    Text, option("Write id, cluster, is_core for every row (.csv, .jsonl, .parquet or -).", "OUT", "Output")
]
Changes = Annotated[
    Text, option("Write id, before, after for the rows whose cluster changed.", "OUT", "Output")
]
Events = Annotated[Text, option("Write the clusters' births, merges, splits and deaths.", "OUT", "Output")]
Clusters = Annotated[Text, option("Write each cluster's size, centre and extent.", "OUT", "Output")]

Model = Annotated[
    str,
    typer.Argument(
        metavar="MODEL", help="A state file, a folder made on Dask, or a database URL with --table."
    ),
]
Table = Annotated[Text, option("With a database URL: the table whose model this is.", "T")]
KeepRuns = Annotated[
    int | None, option("How many runs can be exported or undone (30). It is remembered.", "N", "Model")
]
Wait = Annotated[
    float, typer.Option(metavar="SECONDS", min=0, help="In a database: how long to wait for another run.")
]
Scheduler = Annotated[
    Text, option("For a folder made on Dask: local, or a scheduler's address.", "ADDRESS", "Dask")
]
