"""A manifest of format 1, as a head, a log and a catalog. The partitions' files serve as they are."""

from dataclasses import replace

from densetide.core.state import State, sound_state
from densetide.distributed.catalog import ENGINE, Catalog
from densetide.exact.engine import Counters
from densetide.model.head import Census, Head
from densetide.model.migration import log_of, settings_of
from densetide.model.runs import Entry


def catalog_of(manifest: State) -> Catalog:
    """It does not say which buckets have deleted rows, so any with recent changes may."""
    catalog = Catalog.from_state(manifest)
    buckets = tuple(each._replace(stale_since=1) if each.recent else each for each in catalog.buckets)
    return replace(catalog, buckets=buckets)


def head_and_log_of(manifest: State) -> tuple[Head, list[Entry]]:
    """The settings were those of a one-machine state with no rows. When a cluster was born was not kept."""
    with sound_state(manifest, ENGINE):
        engine, facts = manifest.facts["table"]
        arrays = {name.removeprefix("table."): array for name, array in manifest.arrays.items()}
        run = manifest.facts["batches"]
        head = Head(
            settings_of(State(engine, facts, arrays)),
            catalog_of(manifest).census(Census(), run),
            Counters(run, manifest.facts["next_cluster"]),
            run=run,
            oldest=max(run, 1),
        )
        return head, log_of(head, facts["notes"], None)
