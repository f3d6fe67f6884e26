"""Whole histories on Dask and on one machine: labels, ids, changes, counts and events must all be equal."""

import dask.dataframe as dd
import numpy as np
import pandas as pd
import pyarrow.parquet as pq
import pytest
import reference
from commands import densetide

from densetide import commands
from densetide.distributed import PartitionedDBSCAN

# On Dask, advice about the values comes from a glance at one partition.
OWN_FACTS = {"outputs", "advice", "partitions", "halo_rows", "rewritten"}


def table(path):
    return sorted((str(row.pop("id")), *row.values()) for row in pq.read_table(path).to_pylist())


def one_machine(folder, *arguments):
    outputs = "--labels", folder / "labels.parquet", "--changes", folder / "changes.parquet"
    return densetide("refresh", *arguments, "--state", folder / "one.state", *outputs, "--json").facts


def assert_same(folder, facts, expected):
    assert table(folder / "labels") == table(folder / "labels.parquet")
    assert table(folder / "changes") == table(folder / "changes.parquet")
    facts = facts | {"events": [event | {"others": list(event["others"])} for event in facts["events"]]}
    for key in expected.keys() - OWN_FACTS:
        assert facts[key] == expected[key], key


def assert_same_revision(folder, client, command, **options):
    """An undo or a retune, whose outputs are ordinary files."""
    found = []
    for name in ("state", "one.state"):
        paths = {kind: folder / f"{name}.{kind}.parquet" for kind in ("labels", "changes", "clusters")}
        facts = command(folder / name, scheduler=client, **paths, **options)
        clusters = pd.read_parquet(paths["clusters"])[["cluster", "size", "born"]].values.tolist()
        found.append([{key: facts[key] for key in facts.keys() - OWN_FACTS}, clusters])
        found[-1] += [table(paths["labels"]), table(paths["changes"])]
    # One machine also counts a row that was changed and changed back, as it regains its place in line.
    assert 0 <= found[1][0].pop("corrected") - found[0][0].pop("corrected") <= 2
    for ours, theirs in zip(*found, strict=True):
        assert ours == theirs


def draw(random, ids, metric, width, on_grid):
    """Near the density at which clusters join up. On the grid, distances and overlaps often tie."""
    X = random.uniform(0, {1: 200, 2: 24, 3: 9}[width], (len(ids), width))
    X = np.round(X) if on_grid else X
    if metric == "haversine":  # across the date line
        X = np.column_stack([X[:, 0] - 12, (X[:, 1] + 348) % 360 - 180])
    X = X + 0.5 * (metric == "cosine")
    X[random.random(len(ids)) < 0.03, 0] = np.nan
    columns = {f"x{axis}": X[:, axis] for axis in range(width)}
    return pd.DataFrame({"id": ids, "w": random.choice([0, 0.5, 1, 2.5], len(ids))} | columns)


@pytest.mark.parametrize(
    ("seed", "metric", "width", "eps", "partitions", "partition_rows", "scale"),
    [
        (0, "euclidean", 2, 1.0, 1, None, None),
        (1, "euclidean", 2, 1.1, 7, None, None),
        (2, "manhattan", 2, 1.0, 16, None, None),
        (3, "chebyshev", 3, 0.7, 3, 200, None),
        (4, "haversine", 2, "130km", 5, 250, None),
        (5, "haversine", 2, "130km", 12, None, None),
        (6, "cosine", 3, 0.001, 4, 200, None),
        (7, "euclidean", 1, 0.005, 2, 250, "minmax"),
        (8, "euclidean", 2, 0.16, 2, 250, "standard"),
    ],
)
def test_random_histories(client, tmp_path, seed, metric, width, eps, partitions, partition_rows, scale):
    random, columns = np.random.default_rng(seed), [f"x{axis}" for axis in range(width)]
    weight, text_ids = "w" if seed % 3 == 1 else None, seed % 4 in (1, 2)
    names = (
        np.array([f"r{n}" if n % 50 == 0 else str(n) for n in range(1500)]) if text_ids else np.arange(1500)
    )
    layout = {"columns": columns, "id": "id", "weight": weight, "scale": scale}
    sizes = {"partitions": partitions, "partition_rows": partition_rows}
    model = PartitionedDBSCAN(tmp_path / "state", eps, 4, metric, **layout, **sizes, scheduler=client)
    settings = [
        "--columns",
        ",".join(columns),
        "--id",
        "id",
        "--eps",
        eps,
        "--min-samples",
        4,
        "--metric",
        metric,
    ]
    settings += ["--weight", weight] * bool(weight) + ["--scale", scale] * bool(scale) + ["--allow-purge"]
    history = [("add", 500), ("mix", 8), ("add", 500), ("log", 400), ("mix", 40), ("same", 0), ("mix", 300)]
    history += [("undo", 3), ("retune", 1.25), ("snapshot", 600), ("undo", 5), ("snapshot", 0), ("add", 400)]
    history += [("undo", 9), ("mix", 40)]
    # A standard scale can differ from one machine's in its last digit, which would settle ties otherwise.
    rows, on_grid = None, seed % 2 == 0 and metric != "cosine" and scale != "standard"
    for kind, size in history:
        if kind == "undo":
            assert_same_revision(tmp_path, client, commands.undo, to_run=size)
            continue
        if kind == "retune":
            wider = "150km" if metric == "haversine" else eps * size
            assert_same_revision(tmp_path, client, commands.retune, eps=wider, min_samples=5, scale=scale)
            continue
        if kind != "same":
            ids = random.choice(names, size, replace=kind == "log")
            rows = draw(random, ids, metric, width, on_grid)
            options, flags = {}, []
        if kind == "add":
            rows = pd.concat([rows, rows[:20]], ignore_index=True)
        elif kind == "log":
            rows["op"] = random.choice(["insert", "update", "delete"], size)
            options, flags = {"op": "op"}, ["--op", "op"]
        elif kind == "mix":
            gone = np.setdiff1d(random.choice(names, size), ids)
            pd.DataFrame({"id": gone}).to_parquet(tmp_path / "gone.parquet")
            options = {"delete": gone if seed % 2 else dd.from_pandas(pd.Series(gone), 2)}
            flags = ["--delete", tmp_path / "gone.parquet"]
        elif kind == "snapshot":
            options, flags = {"snapshot": True}, ["--snapshot"]
        rows.to_parquet(tmp_path / "rows.parquet")
        outputs = {"labels": tmp_path / "labels", "changes": tmp_path / "changes"}
        facts = model.update(dd.from_pandas(rows, 3), allow_purge=True, **outputs, **options)
        assert_same(tmp_path, facts, one_machine(tmp_path, tmp_path / "rows.parquet", *settings, *flags))
        assert facts["partitions"] >= partitions
        model, settings = PartitionedDBSCAN(model.state, scheduler=client), ["--allow-purge"]
        assert kind != "same" or facts["rewritten"] == 0


def test_a_ring_through_many_partitions_splits_and_merges(client, tmp_path):
    angles = np.linspace(0, 2 * np.pi, 900, endpoint=False)
    ring = pd.DataFrame({"id": np.arange(900), "x": 100 * np.cos(angles), "y": 100 * np.sin(angles)})
    model = PartitionedDBSCAN(tmp_path, 1.0, 3, columns=["x", "y"], id="id", partitions=16, scheduler=client)
    assert model.update(dd.from_pandas(ring.set_index("id"), 2))["clusters"] == 1
    opened = model.update(delete=[50])
    assert (opened["clusters"], opened["changed"]) == (1, 1)
    assert opened["rewritten"] <= 2
    assert model.update(delete=[350])["events"] == [
        {"kind": "split", "cluster": 0, "others": (1,), "size": 599}
    ]
    labels = model.assignments().compute(scheduler=client).sort_values("id")
    reference.assert_is_dbscan(
        labels.cluster.to_numpy(int), labels.is_core, ring.loc[labels.id, ["x", "y"]], 1.0, 3
    )
    assert model.update(ring[50:51])["events"] == [
        {"kind": "merged", "cluster": 0, "others": (1,), "size": 899}
    ]


def test_a_growing_partition_is_split(client, tmp_path):
    model = PartitionedDBSCAN(tmp_path, 0.01, columns=["x"], id="id", partition_rows=500, scheduler=client)
    rows = pd.DataFrame({"id": np.arange(3000), "x": np.arange(3000.0)})
    assert model.update(rows[:400])["partitions"] == 1
    model.update(rows[400:])
    sizes = model.assignments().map_partitions(len).compute(scheduler=client)
    assert sizes.sum() == 3000
    assert sizes.max() <= 500


@pytest.mark.parametrize("partitions", [1, 9])
def test_the_real_change_log(client, tmp_path, data, partitions):
    log = pd.read_csv(data / "quakes/ncss_2026_changes.csv.gz", dtype={"id": str})
    settings = "--id", "id", "--lat", "latitude", "--lon", "longitude", "--eps", "2km", "--op", "op"
    dask = "--scheduler", client.scheduler.address, "--partitions", partitions, "--state", tmp_path / "state"
    outputs = "--labels", tmp_path / "labels", "--changes", tmp_path / "changes", "--json"
    for rows in np.array_split(np.arange(len(log)), 6):
        log.iloc[rows].to_parquet(path := tmp_path / "log.parquet", row_group_size=1000)
        facts = densetide("refresh", path, *settings, *dask, *outputs).facts
        assert_same(tmp_path, facts, one_machine(tmp_path, path, *settings))
