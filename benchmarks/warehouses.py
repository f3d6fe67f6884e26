"""A nightly refresh of a table in each database, beside the script that it replaces."""

import json
import subprocess
import sys
import tempfile
from contextlib import ExitStack
from pathlib import Path

import numpy as np
import pyarrow as pa
from adbc_driver_sqlite import dbapi as sqlite

from benchmarks.harness import Section, duration, ratio, timed
from densetide.datasets import blobs
from densetide.warehouse import refresh
from tests.reference import same_partition
from tests.warehouse.databases import KINDS, Site, postgres_programs, postgres_server

EPS, MIN_SAMPLES, TARGET = 0.19, 10, 5

SCRIPT = f"""
import importlib, sys
from sklearn.cluster import DBSCAN

kind, place = sys.argv[1:]
if kind == "duckdb":
    connection = importlib.import_module("duckdb").connect(place)
else:
    connection = importlib.import_module(f"adbc_driver_{{kind}}.dbapi").connect(place)
cursor = connection.cursor()
cursor.execute("SELECT id, x, y FROM t")
rows = cursor.fetch_df()
model = DBSCAN(eps={EPS}, min_samples={MIN_SAMPLES}, n_jobs=-1).fit(rows[["x", "y"]].to_numpy())
labels = rows[["id"]].assign(cluster=model.labels_, is_core=rows.index.isin(model.core_sample_indices_))
if kind == "duckdb":
    cursor.execute("CREATE OR REPLACE TABLE script_labels AS FROM labels")
else:
    cursor.adbc_ingest("script_labels", labels, mode="replace")
    connection.commit()
cursor.close()
connection.close()
"""


def add_rows(site: Site, ids: np.ndarray, X: np.ndarray, night: int) -> None:
    rows = pa.table({"id": ids, "x": X[:, 0], "y": X[:, 1], "night": np.full(len(ids), night)})
    if site.kind == "sqlite":
        with sqlite.connect(site.path) as connection, connection.cursor() as cursor:
            cursor.adbc_ingest("t", rows, mode="append")
            connection.commit()
        return
    with site.cursor() as cursor:
        if site.kind == "duckdb":
            cursor.from_arrow(rows).insert_into("t")
        else:
            cursor.adbc_ingest("t", rows, mode="append")
            cursor.execute("VACUUM ANALYZE t")


def change(site: Site, X: np.ndarray, count: int, night: int) -> int:
    """Change a thousandth of the rows: half inserts, a quarter corrections, a quarter deletes."""
    quarter = count // 4000
    corrected, deleted = (np.arange(quarter) * 4000 + 2 * night + side for side in (0, 1))
    site.run(
        f"UPDATE t SET x = x + 0.5, night = {night} WHERE id IN {tuple(corrected.tolist())}",
        f"DELETE FROM t WHERE id IN {tuple(deleted.tolist())}",
    )
    inserted = count + 2 * quarter * night + np.arange(2 * quarter)
    add_rows(site, inserted, X[inserted], night)
    return 4 * quarter


def process(*arguments: str) -> tuple[float, str]:
    return timed(lambda: subprocess.run([sys.executable, *arguments], capture_output=True, check=True).stdout)


def check(site: Site) -> None:
    """Border rows may go either way in scikit-learn; all else must agree."""
    found = np.array(
        site.run(
            "SELECT a.cluster, b.cluster, a.is_core, b.is_core FROM t_clusters a JOIN script_labels b USING "
            "(id)"
        ),
        np.int64,
    )
    ours, theirs, core, their_core = found.T
    assert (
        site.run("SELECT count(*) FROM t_clusters") == site.run("SELECT count(*) FROM t") == [(len(found),)]
    )
    assert np.array_equal(core, their_core) and np.array_equal(ours < 0, theirs < 0)
    assert same_partition(ours[core == 1], theirs[core == 1])


def measure(site: Site, count: int, repeats: int) -> dict[str, str]:
    X = blobs(count + count // 100, 2).X
    key = "INTEGER" if site.kind == "sqlite" else "BIGINT"
    site.run(f"CREATE TABLE t (id {key} PRIMARY KEY, x FLOAT8, y FLOAT8, night BIGINT)")
    add_rows(site, np.arange(count), X[:count], 0)
    refresh(site.url, "t", id="id", columns="x,y", eps=EPS, min_samples=MIN_SAMPLES)
    times = []
    for night in range(1, repeats + 1):
        changed = change(site, X, count, night)
        seconds, output = process("-m", "densetide", "warehouse", site.url, "--table", "t", "--json")
        assert sum(json.loads(output)[name] for name in ("inserted", "corrected", "deleted")) == changed
        times.append(seconds)
    place = site.url if site.kind == "postgresql" else site.path
    script = min(process("-c", SCRIPT, site.kind, place)[0] for _ in range(repeats))
    check(site)
    return {
        "Script": duration(script),
        "densetide": duration(min(times)),
        "Faster by": ratio(script / min(times), TARGET),
    }


def run(quick: bool) -> list[Section]:
    count, repeats = (8000, 1) if quick else (1_000_000, 3)
    rows = []
    for kind, name in zip(KINDS, ("DuckDB", "SQLite", "PostgreSQL"), strict=True):
        if kind == "postgresql" and postgres_programs() is None:
            rows.append({"Database": name, "Script": "skipped: no server is installed"})
            continue
        with ExitStack() as stack:
            folder = Path(stack.enter_context(tempfile.TemporaryDirectory()))
            server = stack.enter_context(postgres_server()) if kind == "postgresql" else None
            rows.append({"Database": name} | measure(Site.new(kind, folder, server), count, repeats))
    method = (
        f"A table of {count:,} generated rows in two columns (eps {EPS}, min_samples {MIN_SAMPLES}). "
        "0.1% change: half inserts, a quarter corrections, a quarter deletes. Each time is a whole process, "
        f"the best of {repeats}. The script reads every row through the same Arrow drivers, runs "
        "scikit-learn's DBSCAN on all cores, and writes every label; densetide also writes its state, "
        "summary, events and history. Their core rows, partitions and noise are checked to agree. PostgreSQL runs on "
        f"the same machine, with its default settings. The target is {TARGET}x."
    )
    return [Section("Refreshing a warehouse table", method, rows)]
