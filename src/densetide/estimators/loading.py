"""Open a state file as the estimator that it belongs to."""

import os
from typing import Any

from densetide.core.state import load_state
from densetide.estimators.exact import IncrementalDBSCAN


def load(path: str | os.PathLike[str]) -> Any:
    """The model saved at ``path``, by ``save`` or by the command line. Loading never runs code."""
    return IncrementalDBSCAN._from_state(load_state(path))
