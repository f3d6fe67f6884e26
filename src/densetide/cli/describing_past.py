"""A model's past, as lines for people."""

from collections.abc import Iterator
from itertools import groupby
from typing import Any

from densetide.cli.describing import describe_event
from densetide.core.events import KINDS, Event
from densetide.report.words import counted

_COUNTS = ("rows", "clusters", "inserted", "corrected", "deleted", "expired", "changed", *KINDS)
_SETTINGS = ("eps", "min_samples", "window", "scale")


def describe_history(facts: dict[str, Any]) -> Iterator[str]:
    return _describe_checkpoints(facts) if _is_stream(facts) else _describe_runs(facts)


def _is_stream(facts: dict[str, Any]) -> bool:
    return facts.get("engine") == "stream"


def _describe_runs(facts: dict[str, Any]) -> Iterator[str]:
    runs = facts["runs"]
    lines = [["run", "time (UTC)", *_COUNTS, "what"]]
    for earlier, run in zip([None, *runs], runs, strict=False):
        counts = ["-" if run[name] is None else f"{run[name]:,}" for name in _COUNTS]
        lines.append([str(run["run"]), _spell_time(run["time"]), *counts, _deed(run, earlier)])
    for figures, line in zip(_aligned([line[:-1] for line in lines]), lines, strict=True):
        yield f"{figures}  {line[-1]}"
    if facts["oldest_run"] > 1:
        yield f"Runs from {facts['oldest_run']} on can be exported or gone back to."


def _describe_checkpoints(facts: dict[str, Any]) -> Iterator[str]:
    counts = ("clusters", *KINDS)
    lines = [
        [f"{each['rows']:,}", _spell_time(each["time"]), *(f"{each[name]:,}" for name in counts)]
        for each in facts["checkpoints"]
    ]
    if lines:
        yield from _aligned([["rows learned", "time (UTC)", *counts], *lines])
    else:
        yield "No checkpoints: densetide stream records them as it learns."
    yield f"The stream has learned {counted(facts['rows'], 'row')}."


def _spell_time(time: str | None) -> str:
    return (time or "-")[:19].replace("T", " ")


def _aligned(lines: list[list[str]]) -> list[str]:
    widths = [max(map(len, column)) for column in zip(*lines, strict=True)]
    return ["  ".join(map(str.rjust, line, widths)) for line in lines]


def _deed(run: dict[str, Any], earlier: dict[str, Any] | None) -> str:
    deed = run["kind"] if run["restores"] is None else f"undo, to run {run['restores']}"
    changed = [name for name in _SETTINGS if run[name] != (earlier and earlier[name])]
    settings = ", ".join(f"{name.replace('_', '-')} {run[name] or 'none'}" for name in changed)
    return f"{deed} ({settings})" if settings else deed


def describe_cluster(facts: dict[str, Any]) -> Iterator[str]:
    return _describe_stream_cluster(facts) if _is_stream(facts) else _describe_exact_cluster(facts)


def _describe_stream_cluster(facts: dict[str, Any]) -> Iterator[str]:
    cluster, sizes = facts["cluster"], facts["sizes"]
    yield f"Cluster #{cluster} " + (f"weighs {sizes[-1]['size']:,.1f}" if facts["alive"] else "is gone")
    for event in facts["events"]:
        yield f"  by {counted(event['rows'], 'row')}: {_describe_event_of(cluster, event)}"
    if sizes:
        yield "Weight at each checkpoint that noted it:"
    yield from (f"  {counted(each['rows'], 'row')}: {each['size']:,.1f}" for each in sizes)


def _describe_event_of(cluster: int, event: dict[str, Any]) -> str:
    others = sorted(event["others"], key=lambda other: other != cluster)
    return describe_event(Event(event["kind"], event["cluster"], tuple(others), event["size"]))


def _describe_exact_cluster(facts: dict[str, Any]) -> Iterator[str]:
    cluster, sizes = facts["cluster"], facts["sizes"]
    yield f"Cluster #{cluster} " + (f"has {sizes[-1]['size']:,} rows" if facts["alive"] else "is gone")
    for event in facts["events"]:
        yield f"  run {event['run']}: {_describe_event_of(cluster, event)}"
    if sizes:
        yield "Rows after each run:"
    for (size, _), same in groupby(
        enumerate(sizes), lambda each: (each[1]["size"], each[1]["run"] - each[0])
    ):
        runs = [each["run"] for _, each in same]
        yield f"  {f'runs {runs[0]} to {runs[-1]}' if runs[1:] else f'run {runs[0]}'}: {size:,}"


def describe_export(facts: dict[str, Any]) -> Iterator[str]:
    written = ", ".join("standard output" if path == "-" else path for path in facts["outputs"])
    moment = f"after {counted(facts['rows'], 'row')}" if _is_stream(facts) else f"as of run {facts['run']}"
    yield f"Wrote {written}, {moment}"
