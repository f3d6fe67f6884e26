"""A small table, and the check that a database's results are DBSCAN's."""

import re
from pathlib import Path

import numpy as np
import pytest
from reference import assert_is_dbscan
from warehouse.databases import insert

SETTINGS = {"id": "id", "columns": ["x", "y"], "eps": 0.5, "min_samples": 4}
OPTIONS = ["--table", "t", "--id", "id", "--columns", "x,y", "--eps", "0.5", "--min-samples", "4"]
RESULTS = ("t_clusters", "t_cluster_summary", "t_cluster_events", "t_cluster_state")
RESULTS += ("t_cluster_runs", "t_cluster_past")


def only(*kinds):
    """Run a test on these databases alone."""
    return pytest.mark.parametrize("site", kinds, indirect=True)


def points(count, seed=0):
    return np.random.default_rng(seed).uniform(0, count**0.5 / 2, (count, 2)).round(3).tolist()


def fill(site, count=200):
    site.run(
        "CREATE TABLE t (id INTEGER PRIMARY KEY, x FLOAT8, y FLOAT8, stamp INTEGER)",
        insert("t", [(row, x, y, row) for row, (x, y) in enumerate(points(count))]),
    )


def assert_exact(site, table="t", where="TRUE", eps=0.5, min_samples=4, metric="euclidean"):
    """Joins by plain equality, as a user would."""
    [(stored,)] = site.run(f"SELECT count(*) FROM {table}_clusters")
    rows = site.run(
        f"""SELECT CAST(x AS FLOAT8), CAST(y AS FLOAT8), cluster, is_core
            FROM {table} s LEFT JOIN {table}_clusters c ON c.id = s.id WHERE {where}"""
    )
    assert len(rows) == stored
    assert all(row[3] is not None for row in rows)
    assert all((cluster is None) == (x is None or y is None) for x, y, cluster, _ in rows)
    found = np.array([row for row in rows if row[2] is not None], float).reshape(-1, 4)
    labels = found[:, 2].astype(int)
    assert_is_dbscan(labels, found[:, 3].astype(bool), found[:, :2], eps, min_samples, metric)
    sizes = zip(*np.unique(labels[labels >= 0], return_counts=True), strict=True)
    assert site.run(f"SELECT cluster, size FROM {table}_cluster_summary ORDER BY 1") == list(sizes)


def labels(site, table="t"):
    return sorted(site.run(f"SELECT id, cluster, is_core FROM {table}_clusters"))


def labels_before(site, moment, table="t"):
    """By the query in the docs."""
    page = (Path(__file__).parents[2] / "docs" / "warehouse.md").read_text()
    query = re.search(r"```sql\n(WITH chosen.*?);\n```", page, re.DOTALL)[1].replace("customers", table)
    query = query.replace("2026-04-01 00:00:00", f"{moment:%Y-%m-%d %H:%M:%S.%f}")
    return sorted(site.run(f"SELECT * FROM ({query}) AS found"))


def table_names(site):
    if site.kind == "sqlite":
        return {name for (name,) in site.run("SELECT name FROM sqlite_master WHERE type = 'table'")}
    listing = (
        "SELECT CAST(table_name AS TEXT) FROM information_schema.tables WHERE table_schema = current_schema()"
    )
    return {name for (name,) in site.run(listing)}


def contents(site):
    """Everything that a refresh writes, but the clock's times."""
    queries = (
        "SELECT * FROM t_clusters ORDER BY 1",
        "SELECT * FROM t_cluster_summary ORDER BY 1",
        "SELECT run, kind, cluster, size FROM t_cluster_events ORDER BY 1, 2, 3",
        "SELECT * FROM t_cluster_past ORDER BY until_run, id",
        "SELECT run, kind, restores, is_kept, past_labels FROM t_cluster_runs ORDER BY 1",
        "SELECT * FROM t_cluster_state ORDER BY kind, number, part",
    )
    return [site.run(query) for query in queries]


def remove_keys(site):
    """Leave the labels and the summary as version 0.1 made them: only the labels had a key, and not in DuckDB."""
    for name in ["t_cluster_summary"] + ["t_clusters"] * (site.kind == "duckdb"):
        if site.kind == "sqlite":
            [(sql,)] = site.run(f"SELECT sql FROM sqlite_master WHERE name = '{name}'")
            remake = [sql.replace(', PRIMARY KEY ("cluster")', ""), f"INSERT INTO {name} SELECT * FROM old"]
        else:
            remake = [f"CREATE TABLE {name} AS TABLE old", f"COMMENT ON TABLE {name} IS 'Kept by densetide'"]
        site.run(f"ALTER TABLE {name} RENAME TO old", *remake, "DROP TABLE old")
    if site.kind == "postgresql":
        site.run("ALTER TABLE t_cluster_events REPLICA IDENTITY DEFAULT")
