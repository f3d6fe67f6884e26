"""The facts that commands report: as a dictionary for ``--json``, and as lines for people."""

from collections.abc import Iterator
from typing import Any

import numpy as np

from densetide.core.events import KINDS, Event, Events
from densetide.exact.changes import Changes
from densetide.jobs.advice import settings_advice, table_advice
from densetide.jobs.table import ClusteredTable
from densetide.report.words import counted

_LISTED = 5
_NEW_MODEL = "Starting a new model, as there was none"


def table_facts(table: ClusteredTable) -> dict[str, Any]:
    engine, sizes = table.engine, table.engine.cluster_sizes()[1]
    settings = engine.settings.facts() | {
        "scale": table.notes.get("scale"),
        "columns": engine.columns,
        "id": table.layout.id,
    }
    return {
        "engine": "exact",
        "rows": len(engine),
        "clusters": len(sizes),
        "noise": len(engine) - int(sizes.sum()),
        "largest": int(np.max(sizes, initial=0)),
        "unclustered": len(table.blank),
        "batches": engine.version.counters.batches,
        "set_aside": len(engine.waiting),
        "settings": settings,
        "advice": settings_advice(table),
    }


def refresh_facts(table: ClusteredTable, changes: Changes, dry_run: bool = False) -> dict[str, Any]:
    return (
        table_facts(table)
        | changes.counts._asdict()
        | changes.events.counts()
        | {
            "changed": len(changes),
            "dry_run": dry_run,
            "eps_chosen": table.chose,
            "new_model": table.is_new,
            "advice": table.set_aside + settings_advice(table) + table_advice(table.engine),
        }
        | {"events": [event._asdict() for event in changes.events]}
    )


def describe_table(facts: dict[str, Any]) -> str:
    noise = f"{facts['noise']:,} noise ({facts['noise'] / max(facts['rows'], 1):.0%})"
    blank = (
        f"; {facts['unclustered']:,} more with an empty coordinate are not clustered"
        if facts["unclustered"]
        else ""
    )
    aside = f"; {facts['set_aside']:,} dated far ahead set aside" * bool(facts["set_aside"])
    return f"{counted(facts['rows'], 'row')}, {counted(facts['clusters'], 'cluster')}, {noise}{blank}{aside}"


def describe_refresh(facts: dict[str, Any]) -> Iterator[str]:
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
    yield f"Rows: {', '.join(done) or 'none'}; {counted(facts['changed'], 'label')} changed"
    yield from describe_events(Events(Event(**event) for event in facts["events"]), "rows")
    yield f"Now: {describe_table(facts)}"
    yield from (f"Note: {line}" for line in facts["advice"])
    if facts["dry_run"]:
        written = ", ".join("standard output" if path == "-" else path for path in facts.get("outputs", ()))
        yield "Dry run: the model was not saved" + f"; wrote {written}" * bool(written)


def describe_events(events: Events, unit: str) -> Iterator[str]:
    yield "Clusters: " + ", ".join(f"{number:,} {kind}" for kind, number in events.counts().items())
    for kind, cluster, others, size in events.largest(_LISTED):
        named = ", ".join(f"#{other}" for other in others[:_LISTED]) + (
            ", ..." if len(others) > _LISTED else ""
        )
        deed = {
            "born": "was born",
            "died": "died",
            "merged": f"took in {named}",
            "split": f"split off {named}",
        }[kind]
        yield f"  #{cluster} {deed} ({size:,.0f} {unit})"
    if len(events) > _LISTED:
        yield f"  and {len(events) - _LISTED:,} smaller"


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
    for name, value in facts["settings"].items():
        if value is not None and value is not False and name != "covariance":
            plain = f"{value:.10g}" if isinstance(value, float) else value
            yield f"  {name}: {', '.join(value) if isinstance(value, list) else plain}"
    yield from (f"Note: {line}" for line in facts["advice"])


def describe_merge(facts: dict[str, Any]) -> Iterator[str]:
    yield from describe_events(Events(Event(**event) for event in facts["events"]), "rows")
    for path, pairs in facts["cluster_maps"].items():
        listed = [f"#{old} is now #{new}" for old, new in list(pairs.items())[:_LISTED]]
        yield f"Of {path}: {', '.join(listed) or 'no clusters'}" + " (--json lists all)" * (
            len(pairs) > _LISTED
        )
    yield f"Now: {describe_table(facts)}"
