"""LeaDen-Stream beside other stream clusterers, each tuned on the same grid."""

import multiprocessing
import warnings
from collections.abc import Callable
from concurrent.futures import ProcessPoolExecutor
from contextlib import chdir
from tempfile import TemporaryDirectory
from time import perf_counter

import numpy as np

import densetide.river
from benchmarks.harness import Section, duration, isolated, peak_gigabytes, ratio, timed
from benchmarks.stream_data import HELD_OUT, MAIN, RECENT, Setting, file_names, load
from benchmarks.stream_peers import OTHERS, RIVER, STEPS, our_options, river_model, trial, tune, warm_rate
from densetide import LeaDenStream
from densetide.datasets import drifting_shapes

LIMIT = 20  # seconds for one setting
SLOW_LIMIT = 90  # for MOA and faisst-denstream, whose best settings on KDD can take over 20


def _tune(peer: str, name: str, rows: int, quick: bool) -> Setting | None:
    warnings.simplefilter("ignore")
    limit = SLOW_LIMIT if peer in OTHERS else LIMIT if name in MAIN else LIMIT / 5
    return tune(peer, load(name, rows), limit, quick, valleys=peer == "densetide")


def _time(peer: str, name: str, rows: int, setting: Setting) -> dict | None:
    stream = load(name, rows)
    if (result := trial(peer, stream, setting, 3 * SLOW_LIMIT)) and peer not in OTHERS:
        result["rate"] = warm_rate(peer, stream, setting)
    return result and result | {"setting": setting}


def _guarded(step: Callable, peer: str, *arguments: object) -> object:
    """pysame crashes its process now and then, so it gets one of its own, and a second try."""
    if peer != "pysame Birch":
        return step(peer, *arguments)
    with TemporaryDirectory() as folder, chdir(folder):  # it also writes its rows to the working folder
        tries = (isolated(step, peer, *arguments, seconds=120) for _ in range(2))
        return next((result for result in tries if not isinstance(result, str)), None)


def contest(pairs: list[tuple[str, str]], rows: int, quick: bool) -> dict:
    """Tune side by side, then time each best setting with nothing else running."""
    with ProcessPoolExecutor(mp_context=multiprocessing.get_context("spawn")) as pool:
        futures = {pair: pool.submit(_guarded, _tune, *pair, rows, quick) for pair in pairs}
    results = {
        pair: future.result() and _guarded(_time, *pair, rows, future.result())
        for pair, future in futures.items()
    }
    return {pair: result for pair, result in results.items() if result}


def rate(value: float) -> str:
    return f"{value / 1e6:.2f}M" if value >= 1e6 else f"{value / 1e3:.3g}k"


def verdict(results: dict, name: str) -> dict:
    ours = results["densetide", name]
    peers = [result for (peer, other), result in results.items() if other == name and peer != "densetide"]
    if not peers:
        return {}
    lead = ours["ari"] - max(peer["ari"] for peer in peers)
    row = {
        "ARI lead": f"{lead:+.3f}" + " (missed)" * (lead < -0.01),
        "vs fastest": ratio(ours["rate"] / max(peer["rate"] for peer in peers), 2),
    }
    return row | (
        {"vs DBSTREAM": ratio(ours["rate"] / results[RIVER[1], name]["rate"], 30)}
        if (RIVER[1], name) in results
        else {}
    )


def row_by_row(model: object, rows: list[dict], predicting: bool) -> float:
    began = perf_counter()
    for row in rows:
        if predicting:
            model.predict_one(row)
        model.learn_one(row)
    return (perf_counter() - began) / len(rows)


def small_calls(results: dict, name: str, count: int) -> dict:
    X, options = load(name, count).X, our_options(results["densetide", name]["setting"])
    rows = [dict(enumerate(row)) for row in X[: count // 2].tolist()]
    models = (
        densetide.river.LeaDenStream(**options),
        river_model(RIVER[1], *results[RIVER[1], name]["setting"][:2]),
    )
    row_by_row(densetide.river.LeaDenStream(**options), rows[:100], True)
    learning = [row_by_row(model, rows[: len(rows) // 2], False) for model in models]
    both = [row_by_row(model, rows[len(rows) // 2 :], True) for model in models]
    model, batches = LeaDenStream(**options).partial_fit(X[:RECENT]), np.split(X, range(1000, len(X), 1000))
    in_batches = timed(lambda: [model.partial_fit(batch) for batch in batches], 3)[0] / len(X)
    cells = {
        "`learn_one`": (*learning, 2),
        "`predict_one` and `learn_one`": (*both, 2),
        "`partial_fit` of 1,000": (in_batches, both[1], 100),
    }
    return {"Stream": name} | {
        title: f"{duration(ours)} against {duration(theirs)}: {ratio(theirs / ours, target)}"
        for title, (ours, theirs, target) in cells.items()
    }


def growth(kind: str, blocks: int, size: int) -> dict:
    X = (
        drifting_shapes(size).X
        if kind == "drifting shapes"
        else np.random.default_rng(0).random((size, 2)) * 200
    )
    model, marks = LeaDenStream(0.3, 10).learn(X[:50_000]), []
    for _ in range(blocks):
        marks.append((timed(lambda: model.learn(X))[0] / size, peak_gigabytes()))
    row = {"Stream": kind, "Leaders": f"{len(model.leaders_):,}"}
    return row | {
        f"After {count * size:,} rows": f"{marks[count - 1][0] * 1e9:.0f} ns a row, {marks[count - 1][1]:.2f} GB"
        for count in (1, blocks // 10, blocks)
    }


def cell(found: dict | None) -> str:
    if not found:
        return "failed or too slow"
    scores = f"{rate(found['rate'])}; {found['ari']:.2f}, {found['purity']:.2f}, {found['clusters']:.0f}"
    return scores + " \N{DAGGER}" * bool(found["setting"].valley)


def side_by_side(results: dict, names: tuple[str, ...], peers: tuple[str, ...]) -> list[dict]:
    return [
        {"Stream": name} | {peer: cell(results.get((peer, name))) for peer in peers} | verdict(results, name)
        for name in names
    ]


def run(quick: bool) -> list[Section]:
    rows, main, files = (10_000, MAIN[:1], file_names()[:1]) if quick else (20_000, MAIN, file_names())
    usual, everyone = ("densetide", *RIVER), ("densetide", *RIVER, "pysame Birch")
    held_out = HELD_OUT[:1] if quick else HELD_OUT
    pairs = [(peer, name) for name in main for peer in everyone]
    pairs += [(peer, name) for name in (*files, *held_out) for peer in usual]
    results, sizes = contest(pairs, rows, quick), (10, 20_000) if quick else (100, 10**6)
    return [
        Section(
            "Stream clusterers",
            "Each cell is rows learned a second; then ARI, purity and the number of clusters on the last "
            f"1,000 rows, averaged over checkpoints, true noise left out. Generated streams have {rows:,} rows; "
            "KDD is min-max scaled and scored where no class exceeds 90%. The rate is a new model's, at its best "
            "of three passes, or of as many as fit in half a second.\n\n"
            "Every clusterer has a memory of about 1,000 rows, and the same number of tries on the stream itself: "
            f"six radii by two densities, then {STEPS} steps from the best, with {LIMIT} s for each. At the lower "
            "density ours uses `valley`, which its steps may halve or double, and `label_all`, as river labels "
            "every row too; \N{DAGGER} marks where such a setting won. Birch is told the number of classes.\n\n"
            "Targets: within 0.01 of the best ARI, and on KDD 0.80 with purity 0.95; 2x the fastest peer; "
            "30x DBSTREAM.",
            side_by_side(results, main, everyone),
        ),
        Section(
            "Stream clusterers on public data",
            f"The same, on at most {rows:,} rows of each file, with a fifth of the time for each setting. "
            "The shapes are shuffled, and wide files min-max scaled. Some have only 300 to 1,000 rows, so that "
            "much of our time is the making of the model.",
            side_by_side(results, tuple(files), usual),
        ),
        Section(
            "Stream clusterers on held-out data",
            "`valley` and our search over it were designed with the streams above in view. These played no part: "
            "two sets that ship with scikit-learn and four generated by it, shuffled and min-max scaled.",
            side_by_side(results, held_out, usual),
        ),
        Section(
            "Small calls against river",
            "Time for each row, ours against river's DBSTREAM, both at their tuned settings. `partial_fit` "
            "is set against `predict_one` and `learn_one`. Targets: 2x, 2x and 100x.",
            [small_calls(results, name, rows) for name in main if (RIVER[1], name) in results],
        ),
        Section(
            "Long streams",
            "`learn` with the default half-life, and the process's peak size. Target: both flat.",
            [isolated(growth, kind, *sizes) for kind in ("drifting shapes", "uniform noise")],
        ),
    ]
