from pathlib import Path
from typing import Annotated

import typer

from densetide.cli.output import say


def demo(
    out: Annotated[Path, typer.Option(metavar="DIR", help="Where to write the demo's files.")] = Path(
        "densetide-demo"
    ),
) -> None:
    """Try both engines on a generated earthquake-like catalogue. It needs no files and no network."""
    from densetide.cli import tour

    for line in tour.demo(out):
        say(line)
