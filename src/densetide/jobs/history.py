"""A short record of each run, kept in the state for reports."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from densetide.core.events import Events

_RUNS, _CLUSTERS, _EVENTS = 400, 30, 30


def record_run(notes: dict[str, Any], at: int, sizes: tuple[np.ndarray, np.ndarray], events: Events) -> None:
    """Note the largest clusters and events. ``at`` is the batch number, or a stream's count of rows.

    When the record is full, every other run of its older half is dropped.
    """
    ids, amounts = sizes
    largest = np.argsort(-amounts, kind="stable")[:_CLUSTERS]
    run = {
        "at": at,
        "time": datetime.now(UTC).isoformat(timespec="seconds"),
        "clusters": len(ids),
        "sizes": list(zip(ids[largest].tolist(), amounts[largest].tolist(), strict=True)),
        "counts": events.counts(),
        "events": [
            [kind, cluster, others[:_EVENTS], size] for kind, cluster, others, size in events.largest(_EVENTS)
        ],
    }
    history = [*notes.get("history", []), run]
    notes["history"] = history if len(history) <= _RUNS else history[: _RUNS // 2 : 2] + history[_RUNS // 2 :]
