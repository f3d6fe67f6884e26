from json import dumps
from typing import Annotated

from densetide.cli import options as shared
from densetide.cli.options import Text, option
from densetide.cli.output import progress_bar


def explain(
    model: shared.Model,
    table: shared.Table = None,
    row: Annotated[Text, option("Why this row is core, border or noise.", "ID")] = None,
    cluster: Annotated[int | None, option("What a run did to this cluster, and by which rows.", "N")] = None,
    run: Annotated[int | None, option("With --cluster; by default, that of its latest event.", "N")] = None,
    json: shared.Json = False,
) -> None:
    """Say why a row is core, border or noise, or which rows made a merge or a split."""
    from densetide import commands

    with progress_bar():
        explanation = commands.explain(model, table, row=row, cluster=cluster, run=run)
    print(dumps(explanation) if json else explanation)
