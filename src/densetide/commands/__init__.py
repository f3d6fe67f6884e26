"""Each command as a Python function. Its keywords are the command's options, and it returns what ``--json`` prints.

``model`` is a state file, a Dask folder, or a database URL with ``table``. Where a command fails, its function
raises ``ValueError`` or ``OSError``.
"""

import importlib
from typing import TYPE_CHECKING, Any

if TYPE_CHECKING:
    from densetide.commands.asking import explain as explain
    from densetide.commands.asking import predict as predict
    from densetide.commands.inspecting import info as info
    from densetide.commands.inspecting import report as report
    from densetide.commands.merging import merge as merge
    from densetide.commands.past import export as export
    from densetide.commands.past import history as history
    from densetide.commands.runs import refresh as refresh
    from densetide.commands.runs import retune as retune
    from densetide.commands.runs import undo as undo
    from densetide.commands.streaming import stream as stream
    from densetide.commands.streaming import suggest as suggest

# A command loads on first use, so that none waits for the imports of the others.
_HOMES = {
    "explain": "asking",
    "predict": "asking",
    "info": "inspecting",
    "report": "inspecting",
    "merge": "merging",
    "export": "past",
    "history": "past",
    "refresh": "runs",
    "retune": "runs",
    "undo": "runs",
    "stream": "streaming",
    "suggest": "streaming",
}
__all__ = list(_HOMES)


def __getattr__(name: str) -> Any:
    if name not in _HOMES:
        raise AttributeError(f"module {__name__!r} has no attribute {name!r}")
    return getattr(importlib.import_module(f"{__name__}.{_HOMES[name]}"), name)


def __dir__() -> list[str]:
    return __all__
