"""A short record of each run, kept in the state for reports."""

from datetime import UTC, datetime
from typing import Any

import numpy as np

from densetide.core.events import Events

_RUNS, _CLUSTERS, _EVENTS = 400, 30, 30


def record_run(notes: dict[str, Any], at: int, sizes: tuple[np.ndarray, np.ndarray], events: Events) -> None:
    """Note the largest clusters and events. ``at`` is the batch number, or a stream's count of rows.

    When the record is full, the runs of its older half are joined in pairs.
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
    if len(history) > _RUNS:
        older, newer = history[: _RUNS // 2], history[_RUNS // 2 :]
        history = [*map(_joined, older[::2], older[1::2]), *newer]
    notes["history"] = history


def _joined(earlier: dict[str, Any], later: dict[str, Any]) -> dict[str, Any]:
    """The later run's sizes, with the events of both."""
    counts = {kind: count + earlier["counts"][kind] for kind, count in later["counts"].items()}
    events = sorted(earlier["events"] + later["events"], key=lambda event: -event[3])[:_EVENTS]
    return later | {"counts": counts, "events": events}
