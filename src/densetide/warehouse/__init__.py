"""Keep the clusters of a table in DuckDB, SQLite or PostgreSQL up to date, inside that database."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densetide.warehouse.job import refresh as refresh

__all__ = ["refresh"]


def __getattr__(name: str) -> Any:
    """The job loads on first use, so that SQLite's child process starts without the engine."""
    if name not in __all__:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module("densetide.warehouse.job"), name)


def __dir__() -> list[str]:
    return __all__
