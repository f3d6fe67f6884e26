"""Bulk deletion: take the rows out, then demote the cores that are left with too few neighbours."""

import numpy as np

from densetide.dbscan.clustering import NOISE
from densetide.exact.budget import check_budget
from densetide.exact.ledger import GONE, assign
from densetide.exact.region import Scene, query_region
from densetide.exact.review import find_turning_rows
from densetide.exact.splitting import split_if_cut
from densetide.index.distance import LEAF
from densetide.index.editing import delete_row
from densetide.index.tree import first_chunk, flag
from densetide.runtime.jit import inner_kernel
from densetide.runtime.primitives import column
from densetide.runtime.threads import run


def delete_rows(scene: Scene, rows: np.ndarray, threads: int) -> None:
    """Afterwards the cores and their parts are right, and border rows in doubt are flagged."""
    if len(rows) > 1:
        rows = rows[np.argsort(scene.tree.slots[rows])]  # neighbours in turn share the cache
    run(_retire_rows, len(rows), scene, rows, True, chunk=first_chunk(scene.tree))
    check_budget(scene.ledger)
    demoted = find_turning_rows(scene, were_core=True, threads=threads)
    if len(demoted):
        run(
            _retire_rows,
            len(demoted),
            scene,
            scene.tree.rows[demoted].astype(np.int64),
            False,
            chunk=first_chunk(scene.tree),
        )
        check_budget(scene.ledger)


@inner_kernel
def _retire_rows(scene: Scene, rows: np.ndarray, deleting: bool, start: int, stop: int) -> None:
    """Delete or demote rows one at a time, so that each split has a single cause."""
    tree, ledger = scene.tree, scene.ledger
    for at in range(start, stop):
        if ledger.tally[0].budget <= 0:
            return
        row = rows[at]
        leaf, lane, was_core = tree.slots[row] // LEAF, tree.slots[row] % LEAF, ledger.is_core[row]
        tree.leaves[leaf].marked &= ~(1 << lane)
        assign(ledger, row, GONE if deleting else NOISE, False)
        flag(tree, leaf, 1 << lane)
        leaves = query_region(scene, column(tree.points[leaf], lane))
        for near in range(leaves):
            # Cores may lack weight if the row leaves; border rows may have followed it if it was core.
            cores = tree.leaves[scene.region[near].leaf].marked
            doubted = (cores if deleting else 0) | (~cores if was_core else 0)
            flag(tree, scene.region[near].leaf, scene.region[near].rows & doubted)
        if was_core:
            split_if_cut(scene, leaves, leaf)
        if deleting:
            delete_row(tree, row)
