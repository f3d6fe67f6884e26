"""Open a state file as the estimator that it belongs to."""

import os
from typing import Any

from densetide.estimators.exact import IncrementalDBSCAN
from densetide.estimators.stream import LeaDenStream
from densetide.model.opening import load_bare
from densetide.model.saving import load_model
from densetide.model.stream import StoredStream
from densetide.stream import persistence


def load(path: str | os.PathLike[str]) -> Any:
    """The model saved at ``path``, by ``save`` or by the command line. Loading never runs code.

    An exact model keeps its history: all that changes before the next ``save`` is one more run.
    """
    if (state := load_bare(path)) and state.engine == persistence.ENGINE:
        stream = StoredStream.from_state(state)
        estimator = LeaDenStream._loaded(stream.engine, state.arrays, stream.reading.latitude_given)
        estimator._saved = stream.journal
        return estimator
    engine, saved, last_batch = load_model(path)
    model = IncrementalDBSCAN._loaded(engine, last_batch, saved.head.settings.reading.latitude_given)
    model._saved = saved
    return model
