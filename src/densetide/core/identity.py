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
    width = int(new.max(initial=0)) + 1
    pairs = old.astype(np.int64) * width + new
    if pairs.max(initial=0) < len(pairs) + 4096:  # few enough to count without sorting
        shared = np.bincount(pairs, amounts)
        pairs = np.arange(len(shared))
    elif amounts is None:
        pairs, shared = np.unique(pairs, return_counts=True)
    else:
        pairs, which = np.unique(pairs, return_inverse=True)
        shared = np.bincount(which, amounts, len(pairs))
    old, new = np.divmod(pairs[shared > 0], width)
    return Overlaps(old, new, shared[shared > 0])


def carry_ids(
    old_ids: np.ndarray,
    old_sizes: np.ndarray,
    new_sizes: np.ndarray,
    overlaps: Overlaps,
    anchors: Anchors,
    next_id: int,
) -> Lineage:
    """Match greedily by what is shared. Ties go to the older id, then to the lower anchor."""
    old, new, shared = overlaps
    given, received = np.bincount(old, shared, len(old_ids)), np.bincount(new, shared, len(new_sizes))
    if len(old_ids) == len(new_sizes) == len(shared) and given.all() and received.all():
        heirs_of = old[new.argsort()]  # each cluster goes on as one other, so nothing happened
        return Lineage(old_ids[heirs_of], heirs_of, Events(), next_id)
    heirs_of, lasts = np.full(len(new_sizes), -1), np.zeros(len(old_ids), np.bool_)
    # A pair that holds most of both its clusters can lose to no other.
    plain = shared > 0.51 * np.maximum(given[old], received[new])
    heirs_of[new[plain]], lasts[old[plain]] = old[plain], True
    if len(open_pairs := np.flatnonzero(~lasts[old] & (heirs_of[new] < 0))):
        _match_greedily(Overlaps(*(column[open_pairs] for column in overlaps)), old_ids, anchors, heirs_of)
        lasts[heirs_of[heirs_of >= 0]] = True

    ids, fresh = np.append(old_ids, -1)[heirs_of], _by_anchor(np.flatnonzero(heirs_of < 0), anchors)
    ids[fresh] = np.arange(next_id, next_id + len(fresh))
    events = _lone_events("born", ids, new_sizes, received == 0)
    if len(telling := np.flatnonzero(~lasts[old] | (heirs_of[new] < 0))):
        old, new, shared = (column[telling] for column in overlaps)
        links = zip((-shared).tolist(), old_ids[old].tolist(), ids[new].tolist(), strict=True)
        sizes = dict(zip(ids.tolist(), new_sizes.tolist(), strict=True))
        events += _tangled_events(
            sorted(links), sizes, set(ids[fresh].tolist()), set(old_ids[~lasts].tolist())
        )
    events += _lone_events("died", old_ids, old_sizes, given == 0)
    return Lineage(ids, heirs_of, Events(events), next_id + len(fresh))


def events_between(
    old_ids: np.ndarray, old_sizes: np.ndarray, new_ids: np.ndarray, new_sizes: np.ndarray, overlaps: Overlaps
) -> Events:
    """What happened between two sets of clusters that have their ids already. ``overlaps`` are by id."""
    is_fresh, has_ended = ~np.isin(new_ids, old_ids), ~np.isin(old_ids, new_ids)
    links = sorted(
        zip((-overlaps.shared).tolist(), overlaps.old.tolist(), overlaps.new.tolist(), strict=True)
    )
    sizes = dict(
        zip(np.append(old_ids, new_ids).tolist(), np.append(old_sizes, new_sizes).tolist(), strict=True)
    )
    return Events(
        [
            *_lone_events("born", new_ids, new_sizes, is_fresh & ~np.isin(new_ids, overlaps.new)),
            *_tangled_events(links, sizes, set(new_ids[is_fresh].tolist()), set(old_ids[has_ended].tolist())),
            *_lone_events("died", old_ids, old_sizes, has_ended & ~np.isin(old_ids, overlaps.old)),
        ]
    )


def _match_greedily(overlaps: Overlaps, old_ids: np.ndarray, anchors: Anchors, heirs_of: np.ndarray) -> None:
    order, matched = np.lexsort((old_ids[overlaps.old], -overlaps.shared)), set()
    pairs = zip(*(column[order].tolist() for column in overlaps), strict=True)
    for (parent, _), equals in groupby(pairs, key=lambda pair: pair[::2]):
        if parent not in matched and (free := [child for _, child, _ in equals if heirs_of[child] < 0]):
            heirs_of[_by_anchor(np.array(free), anchors)[0]] = parent
            matched.add(parent)


def _by_anchor(clusters: np.ndarray, anchors: Anchors) -> np.ndarray:
    return clusters if len(clusters) < 2 else clusters[np.lexsort(anchors(clusters).T[::-1])]


def _lone_events(kind: str, ids: np.ndarray, sizes: np.ndarray, chosen: np.ndarray) -> list[Event]:
    pairs = sorted(zip(ids[chosen].tolist(), sizes[chosen].tolist(), strict=True))
    return [Event(kind, cluster, (), size) for cluster, size in pairs]


def _tangled_events(
    links: list[tuple[float, int, int]], sizes: dict[int, float], fresh: set[int], ended: set[int]
) -> Iterable[Event]:
    """An id that ends merged into the cluster that got most of it; one that starts split off its main source.

    ``links`` are (-shared, old id, new id), strongest first. Rows that pass between two lasting
    clusters, as corrected rows often do, make no event.
    """
    into: dict[int, int] = {}
    out_of: dict[int, int] = {}
    for _, old, new in links:
        if old in ended:
            into.setdefault(old, new)
        if new in fresh:
            out_of.setdefault(new, old)
    for kind, main in (("merged", into), ("split", out_of)):
        for cluster, others in groupby(
            sorted(main, key=lambda other: (main[other], other)), main.__getitem__
        ):
            yield Event(kind, cluster, tuple(others), sizes[cluster])
