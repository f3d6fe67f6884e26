from typing import Annotated

import typer

from densetide.cli import options as shared
from densetide.cli.output import say


def report(
    model: shared.Model,
    out: Annotated[str, typer.Option(metavar="OUT.html", help="Where to write the page.")],
    table: shared.Table = None,
) -> None:
    """Draw a model's clusters and their history, as one web page that needs no network."""
    from densetide import commands

    commands.report(model, out, table)
    say(f"Open {out} to see the clusters.")
