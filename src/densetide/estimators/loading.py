"""Open a state file as the estimator that it belongs to."""

import os
from typing import Any

from densetide.estimators.exact import IncrementalDBSCAN
from densetide.estimators.stream import LeaDenStream
from densetide.model.opening import load_bare
from densetide.model.saving import load_model
from densetide.stream import persistence


def load(path: str | os.PathLike[str]) -> Any:
    """The model saved at ``path``, by ``save`` or by the command line. Loading never runs code.

    An exact model keeps its history: all that changes before the next ``save`` is one more run.
    """
    if (state := load_bare(path)) and state.engine == persistence.ENGINE:
        stream = persistence.from_state(state)
        return LeaDenStream._loaded(stream, state.arrays, stream.notes.facts.get("latitude_given", False))
    engine, saved, last_batch = load_model(path)
    model = IncrementalDBSCAN._loaded(engine, last_batch, saved.head.settings.reading.latitude_given)
    model._saved = saved
    return model
