from json import dumps
from pathlib import Path
from typing import Annotated

import typer

from densetide.cli import options as shared


def info(
    state: Annotated[str, typer.Argument(metavar="STATE", help="A state file, or a folder made on Dask.")],
    json: shared.Json = False,
) -> None:
    """Show what a state holds, and the settings that it was made with."""
    from densetide.jobs import states
    from densetide.jobs.summary import describe_state

    if "://" in state or Path(state).is_dir():
        from densetide.distributed import job

        facts = job.info(state)
    else:
        facts = states.info(state)
    print(dumps(facts) if json else "\n".join(describe_state(facts)))
