"""Settle the flagged rows, with the same kernels as DBSCAN from scratch."""

import numpy as np

from densetide.dbscan.borders import Questions, Side, find_nearest_cores, same_cluster_reach
from densetide.dbscan.clustering import NOISE
from densetide.dbscan.cores import find_cores
from densetide.exact.ledger import Ledger, assign
from densetide.exact.region import Scene
from densetide.index.distance import LEAF
from densetide.index.sieve import NO_SIEVE, Sieve, make_sieve
from densetide.index.tree import NONE, Tree, flagged_rows
from densetide.runtime.jit import inner_kernel, kernel
from densetide.runtime.primitives import count_lanes, lanes

_PROBES_WORTH_A_SIEVE = 64  # and one more for each 64 leaves


def _probes(tree: Tree, marked: bool, clear: bool) -> np.ndarray:
    probes = np.empty((len(tree.leaves), 2), np.int64)
    return probes[: flagged_rows(tree, marked, clear, probes)]


def find_turning_rows(scene: Scene, were_core: bool, threads: int) -> np.ndarray:
    """The slots of the flagged cores that are no longer core, or of the other flagged rows that now are."""
    probes = _probes(scene.tree, were_core, clear=False)
    slots = np.empty(len(probes) * LEAF, np.int64)
    if not len(probes):
        return slots
    verdicts = find_cores(scene.tree, _sieve(scene, probes, threads), scene.density, probes, threads)
    return slots[: _list_turning(scene.ledger.tally, probes, verdicts.cores, were_core, slots)]


@kernel
def _list_turning(
    tally: np.ndarray, probes: np.ndarray, cores: np.ndarray, were_core: bool, slots: np.ndarray
) -> int:
    count = 0
    for at in range(len(probes)):
        tally[0].queries += count_lanes(probes[at, 1])
        for lane in lanes(probes[at, 1] & ~cores[at] if were_core else cores[at]):
            slots[count], count = probes[at, 0] * LEAF + lane, count + 1
    return count


def attach_borders(scene: Scene, threads: int) -> None:
    """Give each flagged row that is not core to its nearest core, or to noise, and clear all flags."""
    probes = _probes(scene.tree, marked=False, clear=True)
    if len(probes):
        side, reach = Side(scene.tree, _sieve(scene, probes, threads)), same_cluster_reach(scene.density.ball)
        _follow_cores(
            scene.tree.rows,
            scene.ledger,
            probes,
            find_nearest_cores(side, Questions(probes), side, reach, threads).slots,
        )


def _sieve(scene: Scene, probes: np.ndarray, threads: int) -> Sieve:
    """A sieve copies the whole tree, so it takes many probes to pay for one."""
    worth_it = len(probes) > _PROBES_WORTH_A_SIEVE + len(scene.tree.leaves) // 64
    return make_sieve(scene.tree, scene.density.ball, threads) if worth_it else NO_SIEVE


@inner_kernel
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
