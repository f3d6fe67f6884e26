"""A model's rows as engines that can be searched, one piece of its table at a time."""

from collections.abc import Iterator

from densetide.exact.engine import ExactEngine
from densetide.model.engines import restore_engine
from densetide.model.model import Model
from densetide.model.whole import WholeTable


def engines_of(model: Model) -> Iterator[ExactEngine]:
    """Each clustered row is in one of them, with its label."""
    if isinstance(model.table, WholeTable):
        yield model.table.engine
        return
    for rows in model.table.parts():
        if len(rows := rows.clustered()):
            yield restore_engine(model.head, rows)
