from json import dumps
from typing import Annotated

import typer

from densetide.cli import options as shared


def info(
    state: Annotated[str, typer.Argument(metavar="STATE", help="A state file.")], json: shared.Json = False
) -> None:
    """Show what a state holds, and the settings that it was made with."""
    from densetide.jobs import states
    from densetide.jobs.summary import describe_state

    facts = states.info(state)
    print(dumps(facts) if json else "\n".join(describe_state(facts)))
