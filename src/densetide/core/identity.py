"""Lasting cluster ids: match the new clusters to the old ones, and say what happened."""

from collections import Counter, defaultdict
from collections.abc import Callable, Iterable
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

    tangled = list(zip(*(column[~plain].tolist() for column in overlaps), strict=True))
    repeats = Counter((old, shared) for old, _, shared in tangled)
    tied = sorted({new for old, new, shared in tangled if repeats[old, shared] > 1})
    rank = {new: at for at, new in enumerate(_by_anchor(np.array(tied, np.int64), anchors).tolist())}
    taken = set()
    for old, new, _ in sorted(tangled, key=lambda pair: (-pair[2], old_ids[pair[0]], rank.get(pair[1], 0))):
        if old not in taken and heirs_of[new] < 0:
            heirs_of[new] = old
            taken.add(old)

    ids, fresh = np.append(old_ids, -1)[heirs_of], _by_anchor(np.flatnonzero(heirs_of < 0), anchors)
    ids[fresh] = np.arange(next_id, next_id + len(fresh))
    events = _lone_events("born", ids, new_sizes, parents == 0)
    events += _tangled_events(
        [(int(old_ids[old]), int(ids[new]), new_sizes[new].item()) for old, new, _ in tangled]
    )
    events += _lone_events("died", old_ids, old_sizes, children == 0)
    return Lineage(ids, heirs_of, Events(events), next_id + len(fresh))


def _by_anchor(clusters: np.ndarray, anchors: Anchors) -> np.ndarray:
    return clusters if len(clusters) < 2 else clusters[np.lexsort(anchors(clusters).T[::-1])]


def _lone_events(kind: str, ids: np.ndarray, sizes: np.ndarray, chosen: np.ndarray) -> list[Event]:
    pairs = sorted(zip(ids[chosen].tolist(), sizes[chosen].tolist(), strict=True))
    return [Event(kind, cluster, (), size) for cluster, size in pairs]


def _tangled_events(links: list[tuple[int, int, float]]) -> Iterable[Event]:
    parents, children, sizes = defaultdict(list), defaultdict(list), {}
    for old, new, size in sorted(links):
        parents[new].append(old)
        children[old].append(new)
        sizes[new] = size
    for kind, relatives in (("merged", parents), ("split", children)):
        for cluster, related in sorted(relatives.items()):
            if len(related) > 1:
                yield Event(
                    kind,
                    cluster,
                    tuple(other for other in related if other != cluster),
                    sizes.get(cluster, 0),
                )
