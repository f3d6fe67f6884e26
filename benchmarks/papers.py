"""The experiments of the two papers, as nearly as they describe them."""

from itertools import product

import numpy as np
from matplotlib.figure import Figure

from benchmarks.harness import Section, checked
from benchmarks.stream_data import MAIN, load
from benchmarks.stream_peers import trial, tune
from benchmarks.streams import SLOW_LIMIT, rate
from benchmarks.workloads import same_clusters
from densetide import IncrementalDBSCAN

SHARES = (0, 0.1, 0.25, 0.5, 0.75, 1)


def count_queries(old: int, new: int, noise: float, share: float) -> tuple[int, int, int]:
    """Intersection points, and the region queries in bulk and one at a time.

    The old rows fill a square at eight neighbours each. The new rows are a strip of the same density,
    of which ``share`` lies over the square. Noise is spread over four times the square's area.
    """
    random, side = np.random.default_rng(0), np.sqrt(old * np.pi * 25 / 8)
    width = side * np.sqrt(new / old)
    rows = (
        random.uniform(0, side, (old, 2)),
        random.uniform(0, width, (new, 2)) + np.array([side + 5 - share * (width + 5), 0]),
    )
    for each in rows:
        each[: int(noise * len(each))] = random.uniform(0, 2 * side, (int(noise * len(each)), 2))
    bulk, single = (IncrementalDBSCAN(5, 3).fit(rows[0]) for _ in range(2))
    changes = bulk.update(rows[1])
    one_by_one = sum(single.update(row[None]).region_queries for row in rows[1])
    first, second = bulk.assignments(), single.assignments()
    checked(
        not changes.reclustered and same_clusters(first.labels, first.is_core, second.labels, second.is_core),
        "bulk insertion",
    )
    return len(changes.intersection_ids), changes.region_queries, one_by_one


def bulk_dbscan(quick: bool) -> Section:
    figure, table = Figure(figsize=(14, 3.4), layout="constrained"), []
    for axes, (noise, new) in zip(figure.subplots(1, 4), product((0, 0.02), (100, 1000)), strict=True):
        for old, style in ((50_000, "-"), (100_000, ":"))[: 1 if quick else 2]:
            points, bulk, single = np.array(
                [count_queries(old, new, noise, share) for share in SHARES[:: 5 if quick else 1]]
            ).T
            axes.plot(points, single, style, color="tab:orange", label=f"one at a time, {old:,} old")
            axes.plot(points, bulk, style, color="tab:blue", label=f"bulk, {old:,} old")
            ends = {
                title: f"{points[at]}: {bulk[at]:,} against {single[at]:,}"
                for title, at in (("Fewest", 0), ("Most", -1))
            }
            table.append({"Old rows": f"{old:,}", "New rows": f"{new:,}", "Noise": f"{noise:.0%}"} | ends)
        axes.set(
            title=f"{new:,} new rows, {noise:.0%} noise",
            xlabel="intersection points",
            ylabel="region queries",
            ylim=0,
        )
    figure.axes[0].legend(fontsize="small")
    method = (
        "Figures 2 to 4 of Goyal et al., with eps 5 and min_samples 3. Cells give the intersection points, "
        "then region queries in bulk against one row at a time, where the batch overlaps the old rows least "
        "and most. One rule counts both: each lookup of a neighbourhood in the model's tree. Clustering the "
        "batch on its own costs one more lookup for each new row, in the batch's own small tree, and is not "
        "counted. Both ways gave the same clusters."
    )
    return Section("The bulk DBSCAN paper", method, table, figure)


def leaden_stream(quick: bool) -> Section:
    entrants = {
        "LeaDen-Stream, the paper's rule": ("densetide", {"density": "leader"}),
        "LeaDen-Stream, our default": ("densetide", {}),
        "DenStream (MOA)": ("MOA DenStream", {}),
        "CluStream (MOA)": ("MOA CluStream", {}),
    }
    names, figure, table = MAIN[: 1 if quick else 3 : 2], Figure(figsize=(12, 5), layout="constrained"), []
    for (quality, speed), name in zip(
        figure.subplots(len(names), 2, sharey=True, squeeze=False), names, strict=True
    ):
        stream = load(name, 4000 if quick else 10_000)
        for at, (title, (peer, options)) in enumerate(entrants.items()):
            setting = tune(peer, stream, SLOW_LIMIT, quick, **options)
            result = setting and trial(peer, stream, setting, 3 * SLOW_LIMIT, **options)
            if not result:
                table.append({"Stream": name, "Clusterer": title, "Purity": "failed or too slow"})
                continue
            scores = {
                "Purity": f"{result['purity']:.3f}",
                "ARI": f"{result['ari']:.3f}",
                "Clusters": f"{result['clusters']:.0f}",
            }
            table.append(
                {"Stream": name, "Clusterer": title} | scores | {"Rows a second": rate(result["rate"])}
            )
            quality.barh(
                [at - 0.2, at + 0.2], [result["purity"], result["ari"]], 0.4, color=["tab:gray", "tab:blue"]
            )
            speed.barh(at, 1e6 / result["rate"], color="tab:orange")
        quality.set(
            title=f"{name}: purity (grey) and ARI (blue)",
            yticks=range(4),
            yticklabels=list(entrants),
            xlim=(0, 1),
            ylim=(3.6, -0.6),
        )
        speed.set(title="microseconds a row", xscale="log", xlim=0.05)
    method = (
        "Amini and Wah compare purity and time with DenStream and CluStream in MOA. The method is that "
        "of the stream tables above, on the first half of each stream, without `valley`, and timed once."
    )
    return Section("The LeaDen-Stream paper", method, table, figure)


def run(quick: bool) -> list[Section]:
    return [bulk_dbscan(quick), leaden_stream(quick)]
