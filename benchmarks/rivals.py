"""Batches and single rows, beside the other incremental DBSCANs."""

from statistics import median
from time import perf_counter

import numpy as np
from incdbscan import IncrementalDBSCAN as Incdbscan
from incdbscan_rs import IncrementalDBSCAN as IncdbscanRs

from benchmarks.harness import Section, duration, ratio
from benchmarks.updates import KINDS, Churn, warm_up
from benchmarks.workloads import Workload, gaussians, same_clusters
from densetide import IncrementalDBSCAN


def against_peers(rows: int, size: int) -> list[dict]:
    singles, table = size // 5, {}
    churn = Churn(Workload(gaussians(rows + 7 * size + singles, 2), 0.19, 10), 7 * size + singles)
    X, steps = churn.X, [(kind, count) for count in (size, 1) for kind in KINDS[:2]]
    ours = {(kind, count): churn.typical(kind, count, singles if count == 1 else 7) for kind, count in steps}
    churn.check()
    theirs = {}
    for name, peer in (("incdbscan", Incdbscan(0.19, 10)), ("incdbscan-rs", IncdbscanRs(0.19, 10))):
        peer.insert(X[:rows])
        start, stop = 0, rows
        for kind, count in steps:
            at, repeats = stop if kind == "insert" else start, singles if count == 1 else 1
            laps = [
                (perf_counter(), getattr(peer, kind)(X[row : row + count]), perf_counter())
                for row in range(at, at + repeats)
            ]
            theirs[name, kind, count] = median(ended - began for began, _, ended in laps)
            start, stop = (
                (start, stop + count * repeats) if kind == "insert" else (start + count * repeats, stop)
            )
            truth = IncrementalDBSCAN(0.19, 10).fit(X[start:stop]).assignments()
            right = same_clusters(
                truth.labels, truth.is_core, np.asarray(peer.get_cluster_labels(X[start:stop]))
            )
            row = table.setdefault(
                (kind, count),
                {"Batch": f"{kind} {count:,} in {rows:,} x 2", "densetide": duration(ours[kind, count])},
            )
            row[name] = duration(theirs[name, kind, count]) + ("" if right else ", differs")
    for (kind, count), row in table.items():
        faster = min(("incdbscan", "incdbscan-rs"), key=lambda name: theirs[name, kind, count])
        peer, target = (
            (faster, 10) if count == 1 else ("incdbscan-rs", 100) if kind == "insert" else ("incdbscan", 50)
        )
        row |= {
            "Target": f"{target}x `{peer}`",
            "Ratio": ratio(theirs[peer, kind, count] / ours[kind, count], target),
        }
    return list(table.values())


def run(quick: bool) -> list[Section]:
    rows, size = (2500, 50) if quick else (100_000, 1000)
    warm_up()
    return [
        Section(
            "Batches against incremental peers",
            'The same data. "Differs" marks a peer whose clusters were then not DBSCAN\'s.',
            against_peers(rows, size),
        ),
    ]
