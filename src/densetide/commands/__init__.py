"""Each command as a Python function. Its keywords are the command's options, and it returns what ``--json`` prints.

``model`` is a state file, a Dask folder, or a database URL with ``table``. Where a command fails, its function
raises ``ValueError`` or ``OSError``.
"""

from densetide.commands.inspecting import info, report
from densetide.commands.merging import merge
from densetide.commands.past import export, history
from densetide.commands.runs import refresh, retune, undo

__all__ = ["export", "history", "info", "merge", "refresh", "report", "retune", "undo"]
