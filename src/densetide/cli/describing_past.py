"""A model's past, as lines for people."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from densetide.cli.describing import describe_event
from densetide.core.events import KINDS, Event

_COUNTS = ("rows", "clusters", "inserted", "corrected", "deleted", "expired", "changed", *KINDS)
_SETTINGS = ("eps", "min_samples", "window", "scale")


def describe_history(facts: dict[str, Any]) -> Iterator[str]:
    runs = facts["runs"]
    lines = [["run", "time (UTC)", *_COUNTS, "what"]]
    for earlier, run in zip([None, *runs], runs, strict=False):
        counts = ["-" if run[name] is None else f"{run[name]:,}" for name in _COUNTS]
        lines.append(
            [str(run["run"]), (run["time"] or "-")[:19].replace("T", " "), *counts, _deed(run, earlier)]
        )
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    for line in lines:
        yield "  ".join([*map(str.rjust, line[:-1], widths), line[-1]])
    if facts["oldest_run"] > 1:
        yield f"Runs from {facts['oldest_run']} on can be exported or gone back to."


def _deed(run: dict[str, Any], earlier: dict[str, Any] | None) -> str:
    deed = run["kind"] if run["restores"] is None else f"undo, to run {run['restores']}"
    changed = [name for name in _SETTINGS if run[name] != (earlier and earlier[name])]
    settings = ", ".join(f"{name.replace('_', '-')} {run[name] or 'none'}" for name in changed)
    return f"{deed} ({settings})" if settings else deed


def describe_cluster(facts: dict[str, Any]) -> Iterator[str]:
    cluster, sizes = facts["cluster"], facts["sizes"]
    yield f"Cluster #{cluster} " + (f"has {sizes[-1]['size']:,} rows" if facts["alive"] else "is gone")
    for event in facts["events"]:
        others = sorted(event["others"], key=lambda other: other != cluster)
        deed = describe_event(Event(event["kind"], event["cluster"], tuple(others), event["size"]))
        yield f"  run {event['run']}: {deed}"
    if sizes:
        yield "Rows after each run:"
    for (size, _), same in groupby(
        enumerate(sizes), lambda each: (each[1]["size"], each[1]["run"] - each[0])
    ):
        runs = [each["run"] for _, each in same]
        yield f"  {f'runs {runs[0]} to {runs[-1]}' if runs[1:] else f'run {runs[0]}'}: {size:,}"


def describe_export(facts: dict[str, Any]) -> Iterator[str]:
    written = ", ".join("standard output" if path == "-" else path for path in facts["outputs"])
    yield f"Wrote {written}, as of run {facts['run']}"
