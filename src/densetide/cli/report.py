from typing import Annotated

import typer

from densetide.cli.output import say


def report(
    state: Annotated[str, typer.Argument(metavar="STATE", help="A state file, of either engine.")],
    out: Annotated[str, typer.Option(metavar="OUT.html", help="Where to write the page.")],
) -> None:
    """Draw a state's clusters and their history, as one web page that needs no network."""
    from densetide.jobs import report as job

    job.report(state, out)
    say(f"Open {out} to see the clusters.")
