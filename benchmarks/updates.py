"""Batches against a refit, against the incremental peers, and as the model grows and ages."""

from statistics import median
from time import perf_counter

import numpy as np
from dbscan import DBSCAN

from benchmarks.harness import Section, checked, duration, ratio, timed
from benchmarks.workloads import WORKLOADS, Workload, gaussians, passes_spot_check, same_clusters
from densetide import IncrementalDBSCAN
from densetide.datasets import blobs

KINDS = ("insert", "delete", "correct")


class Churn:
    """A fitted model, with rows held back to insert. Row ``i`` of ``X`` has the id ``i``."""

    def __init__(self, workload: Workload, spare: int) -> None:
        self.random, self.settings = np.random.default_rng(0), workload[1:]
        self.X = self.random.permutation(workload.make())
        self.oldest, self.next = 0, len(self.X) - spare
        self.fit_seconds, self.model = timed(
            lambda: IncrementalDBSCAN(*self.settings).fit(self.X[: self.next]), 2
        )

    def batch(self, kind: str, size: int) -> float:
        if kind == "insert":
            request, self.next = {"X": self.X[self.next : self.next + size]}, self.next + size
        elif kind == "delete":
            request, self.oldest = {"delete": np.arange(self.oldest, self.oldest + size)}, self.oldest + size
        else:  # each row moves to beside some other row
            ids = self.oldest + self.random.choice(self.next - self.oldest, size, replace=False)
            self.X[ids] = self.X[self.random.integers(0, self.next, size)] + self.random.normal(
                0, 1e-4, (size, self.X.shape[1])
            )
            request = {"X": self.X[ids], "ids": ids}
        began = perf_counter()
        self.model.update(**request)
        return perf_counter() - began

    def typical(self, kind: str, size: int, repeats: int = 7) -> float:
        return median(self.batch(kind, size) for _ in range(repeats))

    def check(self) -> None:
        check_model(self.model, self.X[self.oldest : self.next], np.arange(self.oldest, self.next))


def check_model(model: IncrementalDBSCAN, X: np.ndarray, ids: np.ndarray) -> None:
    settings, rows = (model.eps, model.min_samples, model.metric), model.assignments(ids)
    fresh = IncrementalDBSCAN(*settings).fit(X).assignments()
    agrees = len(model.assignments()) == len(X) and same_clusters(
        rows.labels, rows.is_core, fresh.labels, fresh.is_core
    )
    checked(agrees and passes_spot_check(X, *settings, rows.labels, rows.is_core), "after updates")


def warm_up() -> None:
    Churn(Workload(gaussians(20_000, 2), 0.19, 10), 1000).typical("correct", 200)


def against_refit(rows: int, size: int) -> list[dict]:
    table, first = [], {}
    for count in (rows, 10 * rows):
        churn = Churn(Workload(gaussians(count + 7 * size, 2), 0.19, 10), 7 * size)
        refit = timed(lambda churn=churn: DBSCAN(churn.X[:rows], 0.19, 10), 3)[0] if count == rows else None
        for kind in KINDS:
            seconds = churn.typical(kind, size)
            row = {"Batch": f"{kind} {size:,} in {count:,} x 2", "densetide": duration(seconds)}
            if refit:
                row |= {
                    "Against": f"refit by `dbscan`, {duration(refit)}",
                    "Faster by": ratio(refit / seconds, 100 if kind == "insert" else 50),
                }
            else:
                row |= {
                    "Against": f"the same in {rows:,}",
                    "Slower by": ratio(seconds / first[kind], 2, at_most=True),
                }
            first[kind] = seconds
            table.append(row)
        churn.check()
    batches = rows // size
    churn = Churn(
        Workload(
            lambda: np.vstack(
                [X := blobs(rows, 2).X, X + 0.01 * np.random.default_rng(1).normal(size=X.shape)]
            ),
            0.19,
            10,
        ),
        rows,
    )
    costs = [churn.batch("insert", size) + churn.batch("delete", size) for _ in range(batches)]
    churn.check()
    early, late = median(costs[:15]), median(costs[-15:])
    for name, seconds in (
        (f"after {batches:,} such pairs", late),
        ("their mean, repacking included", float(np.mean(costs))),
    ):
        against = {
            "Against": f"the first pairs, {duration(early)}",
            "Slower by": ratio(seconds / early, 1.5, at_most=True),
        }
        table.append(
            {"Batch": f"insert and delete {size:,}, {name}", "densetide": duration(seconds)} | against
        )
    return table


def on_other_data(names: list[str]) -> list[dict]:
    table = []
    for name in names:
        size = 100 if "384" in name else 1000
        churn = Churn(WORKLOADS[name], 3 * size)
        row = {"Workload": name, "Rows in a batch": f"{size:,}", "fit": duration(churn.fit_seconds)}
        table.append(row | {kind: duration(churn.typical(kind, size, 3)) for kind in KINDS})
        churn.check()
    return table


def worst_cases(rows: int) -> list[dict]:
    random, ids, table = np.random.default_rng(0), np.arange(rows), []
    strip, X = random.random((rows, 2)) * [rows / 10_000, 30], blobs(rows, 2).X
    X_sorted = X[np.argsort(X[:, 0])]
    cases = {
        "one giant cluster cut in two": (
            strip,
            rows,
            np.flatnonzero(np.abs(strip[:, 0] - rows / 20_000) < 0.1),
        ),
        "half of the rows deleted": (X, rows, ids[::2]),
        "4% of the rows deleted": (X, rows, ids[::25]),
        "the last 4% of sorted rows inserted": (X_sorted, rows - rows // 25, ids[:0]),
        "the last half of sorted rows inserted": (X_sorted, rows // 2, ids[:0]),
    }
    for name, (points, first, gone) in cases.items():
        fit, best = timed(lambda points=points: IncrementalDBSCAN(0.19, 10).fit(points), 3)[0], np.inf
        for _ in range(3):
            model = IncrementalDBSCAN(0.19, 10).fit(points[:first])
            seconds, changes = timed(lambda: model.update(points[first:], delete=gone))  # noqa: B023
            best = min(best, seconds)
        check_model(model, np.delete(points, gone, axis=0), np.delete(ids, gone))
        way = "afresh" if changes.reclustered else "in place"
        table.append(
            {
                "Batch": name,
                "Done": way,
                "Time": duration(best),
                "fit": duration(fit),
                "Ratio": ratio(best / fit, 2, at_most=True),
            }
        )
    return table


def run(quick: bool) -> list[Section]:
    rows, size = (5000, 50) if quick else (10**6, 1000)
    warm_up()
    others = [
        "blobs 1M x 3",
        "earthquakes 318k",
        "pickups 565k",
        "strings 1M x 2",
        "uneven density 1M x 2",
        "piles of duplicates 1M x 2",
    ]
    others += ["blobs 100k x 8", "KDD 494k x 34", "sentence embeddings 15k x 384"]
    return [
        Section(
            "Batches against a refit",
            "The median `update` of scattered rows in Gaussian blobs (eps 0.19, min_samples 10). Afterwards "
            "each model is checked against a fresh fit and by brute force. Targets: 100x a refit for "
            "inserts and 50x for the rest; at most 2x the time in a table ten times larger; at most 1.5x "
            "the time after long churn.",
            against_refit(rows, size),
        ),
        Section(
            "Batches on other data",
            "The median of three batches. A correction moves a row to beside a random other row.",
            on_other_data(others[1:2] if quick else others),
        ),
        Section(
            "Worst cases",
            f"{rows:,} rows of 2 columns, best of three. Target: at most 2x our own `fit`.",
            worst_cases(rows),
        ),
    ]
