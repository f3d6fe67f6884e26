"""Density clusters that keep up with changing data."""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densetide.commands import explain as explain
    from densetide.commands import export as export
    from densetide.commands import history as history
    from densetide.commands import info as info
    from densetide.commands import merge as merge
    from densetide.commands import predict as predict
    from densetide.commands import refresh as refresh
    from densetide.commands import retune as retune
    from densetide.commands import suggest as suggest
    from densetide.commands import undo as undo
    from densetide.core.events import Event as Event
    from densetide.estimators.exact import IncrementalDBSCAN as IncrementalDBSCAN
    from densetide.estimators.loading import load as load
    from densetide.estimators.stream import LeaDenStream as LeaDenStream
    from densetide.estimators.suggesting import suggest_parameters as suggest_parameters
    from densetide.exact.changes import Changes as Changes

# Names load on first use, so that the command line never pays a second for scikit-learn.
_HOMES = {
    "explain": "commands",
    "export": "commands",
    "history": "commands",
    "info": "commands",
    "merge": "commands",
    "predict": "commands",
    "refresh": "commands",
    "retune": "commands",
    "suggest": "commands",
    "undo": "commands",
    "Changes": "exact.changes",
    "Event": "core.events",
    "IncrementalDBSCAN": "estimators.exact",
    "LeaDenStream": "estimators.stream",
    "load": "estimators.loading",
    "suggest_parameters": "estimators.suggesting",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name == "__version__":
        return importlib.import_module("importlib.metadata").version("densetide")
    if name not in _HOMES:
        raise AttributeError(f"module 'densetide' has no attribute {name!r}")
    return getattr(importlib.import_module(f"densetide.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
