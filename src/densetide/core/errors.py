"""The errors that bad input raises. The command line prints any ``ValueError`` as one message."""

import importlib
from types import ModuleType


class RowError(ValueError):
    """One row is at fault. Whoever knows where the row came from can name its file and line instead."""

    def __init__(self, row: int, problem: str) -> None:
        super().__init__(row, problem)
        self.row = row
        self.problem = problem

    def __str__(self) -> str:
        return f"row {self.row}: {self.problem}"


class MissingExtraError(ImportError):
    """A feature needs a package that is not installed."""


def import_extra(module: str, extra: str) -> ModuleType:
    """Import an optional dependency, or say which extra brings it."""
    try:
        return importlib.import_module(module)
    except ModuleNotFoundError as error:
        raise MissingExtraError(
            f'this needs {error.name}: run pip install ".[{extra}]" in a clone of densetide'
        ) from error
