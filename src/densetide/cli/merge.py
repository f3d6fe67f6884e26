from typing import Annotated

import typer

from densetide.cli import options as shared
from densetide.cli.options import option
from densetide.cli.output import progress_bar, show


def merge(
    inputs: Annotated[list[str], typer.Argument(metavar="STATE STATE...", help="States made by refresh.")],
    state: Annotated[str, option("The new state to write.", "OUT")],
    json: shared.Json = False,
) -> None:
    """Join models of separate tables. The first keeps its cluster ids; the others' are mapped to new ones."""
    from densetide import commands
    from densetide.cli.describing import describe_merge

    with progress_bar():
        facts = commands.merge(inputs, state)
    show(facts, describe_merge, json)
