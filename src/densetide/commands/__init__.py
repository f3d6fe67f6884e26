"""Each command as a Python function. Its keywords are the command's options, and it returns what ``--json`` prints.

``model`` is a state file, a Dask folder, or a database URL with ``table``. Where a command fails, its function
raises ``ValueError`` or ``OSError``.
"""

from densetide.commands.asking import explain, predict
from densetide.commands.inspecting import info, report
from densetide.commands.merging import merge
from densetide.commands.past import export, history
from densetide.commands.runs import refresh, retune, undo
from densetide.commands.streaming import stream, suggest

__all__ = [
    "explain",
    "export",
    "history",
    "info",
    "merge",
    "predict",
    "refresh",
    "report",
    "retune",
    "stream",
    "suggest",
    "undo",
]
