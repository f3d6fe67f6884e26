"""Open a state file as the estimator that it belongs to."""

import os
from typing import Any

from densetide.core.state import load_state
from densetide.estimators.exact import IncrementalDBSCAN
from densetide.estimators.stream import LeaDenStream


def load(path: str | os.PathLike[str]) -> Any:
    """The model saved at ``path``, by ``save`` or by the command line. Loading never runs code."""
    state = load_state(path)
    return (LeaDenStream if state.engine == "stream" else IncrementalDBSCAN)._from_state(state)
