"""What commands report, as lines for people. Each function takes what ``--json`` prints."""

from collections.abc import Iterator
from typing import Any

from densetide.core.events import KINDS, Event, Events
from densetide.report.words import counted

_LISTED = 5
_NEW_MODEL = "Starting a new model, as there was none"


def describe_table(facts: dict[str, Any]) -> str:
    noise = f"{facts['noise']:,} noise ({facts['noise'] / max(facts['rows'], 1):.0%})"
    blank = (
        f"; {facts['unclustered']:,} more with an empty coordinate are not clustered"
        if facts["unclustered"]
        else ""
    )
    aside = f"; {facts['set_aside']:,} dated far ahead set aside" * bool(facts["set_aside"])
    return f"{counted(facts['rows'], 'row')}, {counted(facts['clusters'], 'cluster')}, {noise}{blank}{aside}"


def describe_run(facts: dict[str, Any]) -> Iterator[str]:
    yield from (f"Skipped {path}: its rows were already applied" for path in facts["skipped"])
    if facts["new_model"]:
        yield _NEW_MODEL
    if facts["eps_chosen"]:
        settings = facts["settings"]
        yield f"Chosen from the data: --eps {settings['eps']} --min-samples {settings['min_samples']}"
    names = {name: name for name in ("inserted", "corrected", "deleted", "expired", "unchanged")}
    done = [
        f"{facts[name]:,} {word}"
        for name, word in (names | {"unknown": "to delete were unknown"}).items()
        if facts[name]
    ]
    yield f"Rows: {', '.join(done) or 'none came or went'}; {counted(facts['changed'], 'label')} changed"
    yield from describe_events(Events(Event(**event) for event in facts["events"]))
    yield f"Now: {describe_table(facts)}"
    yield _describe_outcome(facts)
    yield from (f"Note: {line}" for line in facts["advice"])
    if facts["dry_run"]:
        written = ", ".join("standard output" if path == "-" else path for path in facts["outputs"])
        yield "Dry run: the model was not saved" + f"; wrote {written}" * bool(written)


def _describe_outcome(facts: dict[str, Any]) -> str:
    if facts["repeats"]:
        again = ", and its outputs were written again" * bool(facts["outputs"])
        return f"Nothing changed: this input was already applied by run {facts['repeats']}{again}"
    if not facts["is_run"]:
        return "Nothing changed"
    back = "" if facts["restores"] is None else f", which went back to run {facts['restores']}"
    return f"This {'would be' if facts['dry_run'] else 'was'} run {facts['run']}{back}"


def describe_events(events: Events) -> Iterator[str]:
    yield "Clusters: " + ", ".join(f"{number:,} {kind}" for kind, number in events.counts().items())
    yield from (f"  {describe_event(event)}" for event in events.largest(_LISTED))
    if len(events) > _LISTED:
        yield f"  and {len(events) - _LISTED:,} smaller"


def describe_event(event: Event) -> str:
    named = ", ".join(f"#{other}" for other in event.others[:_LISTED]) + ", ..." * (
        len(event.others) > _LISTED
    )
    deed = {"born": "was born", "died": "died", "merged": f"took in {named}", "split": f"split off {named}"}
    return f"#{event.cluster} {deed[event.kind]} ({event.size:,.0f} rows)"


def describe_summary(facts: dict[str, Any]) -> str:
    return (
        f"{counted(facts['clusters'], 'cluster')} among {counted(facts['leaders'], 'leader')}, after "
        f"{counted(facts['rows'], 'row')}"
    )


def describe_stream(facts: dict[str, Any]) -> Iterator[str]:
    if facts["new_model"]:
        yield _NEW_MODEL
    if facts["eps_chosen"]:
        yield (
            f"Chosen from the data: --eps {facts['settings']['eps']} --min-weight "
            f"{facts['settings']['min_weight']:.3g}"
        )
    words = {
        "noise": "of them noise",
        "unclustered": "not clustered (an empty coordinate)",
        "bad": "bad and left out",
    }
    yield ", ".join(
        [
            f"Rows: {facts['learned']:,} learned",
            *(f"{facts[name]:,} {word}" for name, word in words.items() if facts[name]),
        ]
    )
    yield "Clusters: " + ", ".join(f"{facts[kind]:,} {kind}" for kind in KINDS)
    yield f"Now: {describe_summary(facts)}"
    yield from (f"Note: {line}" for line in facts["advice"])
    if facts["stopped_by"]:
        yield f"Stopped by {facts['stopped_by']}"


def describe_state(facts: dict[str, Any]) -> Iterator[str]:
    exact = facts["engine"] == "exact"
    yield f"{'Exact DBSCAN' if exact else 'LeaDen-Stream'}: {(describe_table if exact else describe_summary)(facts)}"
    if exact and facts["run"]:
        yield f"  runs: {facts['run']}; those from {facts['oldest_run']} on can be exported or gone back to"
    for name, value in facts["settings"].items():
        if value is not None and value is not False and name != "covariance":
            plain = f"{value:.10g}" if isinstance(value, float) else value
            yield f"  {name}: {', '.join(value) if isinstance(value, list) else plain}"
    yield from (f"Note: {line}" for line in facts["advice"])


def describe_merge(facts: dict[str, Any]) -> Iterator[str]:
    yield from describe_events(Events(Event(**event) for event in facts["events"]))
    for path, pairs in facts["cluster_maps"].items():
        listed = [f"#{old} is now #{new}" for old, new in list(pairs.items())[:_LISTED]]
        yield f"Of {path}: {', '.join(listed) or 'no clusters'}" + " (--json lists all)" * (
            len(pairs) > _LISTED
        )
    yield f"Now: {describe_table(facts)}"
