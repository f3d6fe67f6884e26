"""Lasting cluster ids: match the new clusters to the old ones, and say what happened."""

from collections.abc import Callable, Iterable
from itertools import groupby
from typing import NamedTuple

import numpy as np

from densetide.core.events import Event, Events


class Overlaps(NamedTuple):
    """How much is core both in an old cluster and in a new one. Each pair is listed once."""

    old: np.ndarray  # positions among the old clusters
    new: np.ndarray
    shared: np.ndarray


class Lineage(NamedTuple):
    ids: np.ndarray  # for each new cluster
    heirs_of: np.ndarray  # for each new cluster, the position of the old one whose id it keeps, or -1
    events: Events
    next_id: int


#: Gives some new clusters a key each, such as their least core row, that does not depend on row order.
Anchors = Callable[[np.ndarray], np.ndarray]


def count_overlaps(old: np.ndarray, new: np.ndarray, amounts: np.ndarray | None = None) -> Overlaps:
    """Add up the rows, or their amounts, for each pair of an old and a new cluster."""
    pairs = old.astype(np.int64) << 32 | new
    if amounts is None:
        pairs, shared = np.unique(pairs, return_counts=True)
    else:
        pairs, which = np.unique(pairs, return_inverse=True)
        shared = np.bincount(which, amounts, len(pairs))
    return Overlaps(pairs[shared > 0] >> 32, pairs[shared > 0] & 0xFFFFFFFF, shared[shared > 0])


def carry_ids(
    old_ids: np.ndarray,
    old_sizes: np.ndarray,
    new_sizes: np.ndarray,
    overlaps: Overlaps,
    anchors: Anchors,
    next_id: int,
) -> Lineage:
    """Match greedily by what is shared. Ties go to the older id, then to the lower anchor."""
    children = np.bincount(overlaps.old, minlength=len(old_ids))
    parents = np.bincount(overlaps.new, minlength=len(new_sizes))
    heirs_of = np.full(len(new_sizes), -1)
    plain = (children[overlaps.old] == 1) & (parents[overlaps.new] == 1)
    heirs_of[overlaps.new[plain]] = overlaps.old[plain]

    old, new, shared = (column[~plain] for column in overlaps)
    order = np.lexsort((old_ids[old], -shared))
    tangled = list(zip(shared[order].tolist(), old[order].tolist(), new[order].tolist(), strict=True))
    heirless = set(old.tolist())
    for (_, parent), equals in groupby(tangled, key=lambda pair: pair[:2]):
        if parent in heirless and (free := [child for _, _, child in equals if heirs_of[child] < 0]):
            heirs_of[_by_anchor(np.array(free), anchors)[0]] = parent
            heirless.remove(parent)

    ids, fresh = np.append(old_ids, -1)[heirs_of], _by_anchor(np.flatnonzero(heirs_of < 0), anchors)
    ids[fresh] = np.arange(next_id, next_id + len(fresh))
    events = _lone_events("born", ids, new_sizes, parents == 0)
    if tangled:
        links = [(-amount, int(old_ids[parent]), int(ids[child])) for amount, parent, child in tangled]
        sizes = dict(zip(ids[new].tolist(), new_sizes[new].tolist(), strict=True))
        events += _tangled_events(sorted(links), sizes, next_id)
    events += _lone_events("died", old_ids, old_sizes, children == 0)
    return Lineage(ids, heirs_of, Events(events), next_id + len(fresh))


def _by_anchor(clusters: np.ndarray, anchors: Anchors) -> np.ndarray:
    return clusters if len(clusters) < 2 else clusters[np.lexsort(anchors(clusters).T[::-1])]


def _lone_events(kind: str, ids: np.ndarray, sizes: np.ndarray, chosen: np.ndarray) -> list[Event]:
    pairs = sorted(zip(ids[chosen].tolist(), sizes[chosen].tolist(), strict=True))
    return [Event(kind, cluster, (), size) for cluster, size in pairs]


def _tangled_events(
    links: list[tuple[float, int, int]], sizes: dict[int, float], first_fresh: int
) -> Iterable[Event]:
    """An id that ends merged into the cluster that got most of it; one that starts split off its main source.

    ``links`` are (-shared, old id, new id), strongest first. Rows that pass between two lasting
    clusters, as corrected rows often do, make no event.
    """
    into: dict[int, int] = {}
    out_of: dict[int, int] = {}
    for _, old, new in links:
        if old not in sizes:
            into.setdefault(old, new)
        if new >= first_fresh:
            out_of.setdefault(new, old)
    for kind, main in (("merged", into), ("split", out_of)):
        for cluster, others in groupby(
            sorted(main, key=lambda other: (main[other], other)), main.__getitem__
        ):
            yield Event(kind, cluster, tuple(others), sizes[cluster])
