"""Settle the flagged rows, with the same kernels as DBSCAN from scratch."""

import numpy as np

from densetide.dbscan.borders import find_nearest_cores, same_cluster_reach
from densetide.dbscan.clustering import NOISE
from densetide.dbscan.cores import find_cores
from densetide.exact.ledger import Ledger, assign
from densetide.exact.region import Scene
from densetide.index.distance import LEAF
from densetide.index.tree import NONE, Tree, flagged_rows
from densetide.runtime.jit import kernel
from densetide.runtime.primitives import count_lanes, lanes
from densetide.runtime.threads import run


def _probes(tree: Tree, marked: bool, clear: bool) -> np.ndarray:
    probes = np.empty((len(tree.leaves), 2), np.int64)
    return probes[: flagged_rows(tree, marked, clear, probes)]


def find_turning_rows(scene: Scene, were_core: bool, threads: int) -> np.ndarray:
    """The slots of the flagged cores that are no longer core, or of the other flagged rows that now are."""
    probes = _probes(scene.tree, were_core, clear=False)
    verdicts, slots = np.empty_like(probes), np.empty(len(probes) * LEAF, np.int64)
    if not len(probes):
        return slots
    run(find_cores, len(probes), scene.tree, scene.density, probes, verdicts, threads=threads, chunk=32)
    return slots[: _list_turning(scene.ledger.tally, probes, verdicts, were_core, slots)]


@kernel
def _list_turning(
    tally: np.ndarray, probes: np.ndarray, verdicts: np.ndarray, were_core: bool, slots: np.ndarray
) -> int:
    count = 0
    for at in range(len(probes)):
        tally[0].queries += count_lanes(probes[at, 1])
        for lane in lanes(probes[at, 1] & ~verdicts[at, 0] if were_core else verdicts[at, 0]):
            slots[count], count = probes[at, 0] * LEAF + lane, count + 1
    return count


def attach_borders(scene: Scene, threads: int) -> None:
    """Give each flagged row that is not core to its nearest core, or to noise, and clear all flags."""
    tree, probes = scene.tree, _probes(scene.tree, marked=False, clear=True)
    if len(probes):
        nearest = np.empty(len(probes) * LEAF, np.int32)
        run(
            find_nearest_cores,
            len(probes),
            tree,
            same_cluster_reach(scene.density.ball),
            tree,
            probes,
            nearest,
            threads=threads,
            chunk=32,
        )
        _follow_cores(tree.rows, scene.ledger, probes, nearest)


@kernel
def _follow_cores(rows: np.ndarray, ledger: Ledger, probes: np.ndarray, nearest: np.ndarray) -> None:
    for at in range(len(probes)):
        for lane in lanes(probes[at, 1]):
            core = nearest[at * LEAF + lane]
            assign(
                ledger,
                rows[probes[at, 0] * LEAF + lane],
                NOISE if core == NONE else ledger.part_of[rows[core]],
                False,
            )
            ledger.tally[0].queries += 1
