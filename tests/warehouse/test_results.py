"""The result tables, as users build on them, widen them and move them."""

import json
import sqlite3
import subprocess
from contextlib import closing
from pathlib import Path

import numpy as np
import pytest
from warehouse.checks import RESULTS, SETTINGS, assert_exact, contents, fill, only, remove_keys
from warehouse.databases import Site, insert, postgres_programs

from densetide.warehouse import refresh


def three_clusters(site):
    """Rows 0 to 9 and 10 to 14 are a bridge apart; 20 to 29 are far away."""
    rows = [(row, 0 if row < 10 else 0.8 if row < 20 else 50, 0) for row in [*range(15), *range(20, 30)]]
    site.run("CREATE TABLE t (id INTEGER, x FLOAT8, y FLOAT8)", insert("t", rows))
    refresh(site.url, "t", **SETTINGS)


def refer(site, name, table, key, rows):
    """A user's table that loses its rows with ours. DuckDB cannot cascade, and refuses the delete instead."""
    cascade = "ON DELETE CASCADE" * (site.kind != "duckdb")
    kind = "INTEGER" if key == "id" else "BIGINT"
    site.run(
        f"CREATE TABLE {name} (noted {kind} REFERENCES {table} ({key}) {cascade})",
        f"INSERT INTO {name} SELECT {key} FROM {table} WHERE {rows}",
    )
    if site.kind == "sqlite":  # which enforces foreign keys only on request
        site.run(
            f"CREATE TRIGGER {name}_goes AFTER DELETE ON {table} "
            f"BEGIN DELETE FROM {name} WHERE noted = old.{key}; END",
            "PRAGMA foreign_key_check",
        )


@pytest.mark.parametrize("keyless", [False, True])
def test_rows_that_refer_to_results_last(site, keyless):
    three_clusters(site)
    if keyless:
        remove_keys(site)
        refresh(site.url, "t")
    refer(site, "names", "t_cluster_summary", "cluster", "size = 10")
    refer(site, "notes", "t_clusters", "id", "id < 28")
    site.run(
        insert("t", [(99, 0.4, 0)]), "UPDATE t SET x = NULL WHERE id = 20", "DELETE FROM t WHERE id = 29"
    )
    assert refresh(site.url, "t")["merged"] == 1
    assert_exact(site)
    site.run("DELETE FROM t_clusters WHERE id = 28", "UPDATE t SET x = 50 WHERE id = 20")
    refresh(site.url, "t")  # which also repairs the labels
    assert_exact(site)
    assert site.run("SELECT (SELECT count(*) FROM names), (SELECT count(*) FROM notes)") == [(2, 23)]


@only("sqlite")
@pytest.mark.parametrize("where", [{"columns": "x,y", "eps": 0.3}, {"lat": "x", "lon": "y", "eps": "33km"}])
@pytest.mark.parametrize("added", [4, 3000])
def test_only_changed_clusters_are_written(site, where, added):
    fill(site, 2000)
    refresh(site.url, "t", id="id", min_samples=4, **where)
    site.run("CREATE TABLE written (action TEXT)")
    for action in ("INSERT", "UPDATE", "DELETE"):
        site.run(
            f"CREATE TRIGGER on_{action} AFTER {action} ON t_cluster_summary "
            f"BEGIN INSERT INTO written VALUES ('{action}'); END"
        )
    for step in range(3):
        site.run(insert("t", [(-1 - step * added - row, -9, -9 - row / 1e6, 0) for row in range(added)]))
        refresh(site.url, "t")
    assert site.run("SELECT action FROM written") == [("INSERT",), ("UPDATE",), ("UPDATE",)]


def test_an_emptied_summary_comes_back(site):
    three_clusters(site)
    site.run("DELETE FROM t_cluster_summary")
    refresh(site.url, "t")
    assert_exact(site)


@only("duckdb")
def test_an_indexed_table_without_a_key_goes_on(site):
    three_clusters(site)
    remove_keys(site)
    site.run("CREATE INDEX by_cluster ON t_clusters (cluster)", "CREATE VIEW v AS FROM t_cluster_summary")
    site.run(insert("t", [(99, 0.4, 0)]))
    refresh(site.url, "t")
    assert_exact(site)


@pytest.mark.parametrize(
    ("site", "width", "as_lists"),
    [
        ("postgresql", 337, False),
        ("postgresql", 338, True),
        ("postgresql", 1536, True),
        ("sqlite", 665, False),
        ("sqlite", 666, True),
        ("sqlite", 1536, True),
        ("duckdb", 768, False),
    ],
    indirect=["site"],
)
def test_a_wide_table(site, width, as_lists):
    names = [f"v{at}" for at in range(width)]
    place = (np.arange(width) / 8).tolist()
    site.run(
        f"CREATE TABLE t (id INTEGER, {', '.join(f'{name} REAL' for name in names)})",
        insert("t", [(row, *place) for row in range(5)]),
    )
    refresh(site.url, "t", **SETTINGS | {"columns": names})
    site.run("UPDATE t SET v0 = 0.25 WHERE id = 0")
    refresh(site.url, "t")
    [(_, size, _, _, *measures)] = site.run("SELECT * FROM t_cluster_summary")
    assert (size, len(measures)) == (5, 3 if as_lists else 3 * width)
    found = np.reshape([json.loads(str(measure)) for measure in measures], (3, width))
    assert np.allclose(found, [[first, *place[1:]] for first in (0.05, 0, 0.25)])


@only("postgresql")
def test_column_names_that_postgres_would_cut_alike(site):
    fill(site)
    x, y = (f"{'a' * 60}{axis}" for axis in "xy")
    site.run(f"CREATE VIEW v AS SELECT id, x, y, x AS {x}, y AS {y} FROM t")
    refresh(site.url, "v", **SETTINGS | {"columns": [x, y]})
    assert_exact(site, "v")


def moved(site, folder):
    """The database after an export and an import, which lose its comments."""
    copy = Site.new(site.kind, folder, site.url.rpartition("/")[0])
    if site.kind == "duckdb":
        site.run(f"EXPORT DATABASE '{folder}/export'")
        copy.run(f"IMPORT DATABASE '{folder}/export'")
    elif site.kind == "sqlite":
        with closing(sqlite3.connect(site.path)) as old, closing(sqlite3.connect(copy.path)) as new:
            new.executescript("\n".join(old.iterdump()).replace("/* Kept by densetide */", ""))
    else:
        dump = subprocess.check_output([postgres_programs() / "pg_dump", "--no-comments", site.url])
        subprocess.run([postgres_programs() / "psql", copy.url], input=dump, check=True, capture_output=True)
    return copy


@pytest.fixture
def folder(tmp_path):
    Path(tmp_path, "copy").mkdir()
    return tmp_path / "copy"


def test_results_go_on_after_an_export_and_an_import(site, folder):
    three_clusters(site)
    copy = moved(site, folder)
    for row in (98, 99):
        for each in (site, copy):
            each.run(insert("t", [(row, 0.4, 0)]))
            assert refresh(each.url, "t")["inserted"] == 1
    assert contents(copy)[:-1] == contents(site)[:-1]


@pytest.mark.parametrize(
    ("name", "query"),
    [
        ("t_clusters", "SELECT id, 7 AS cluster, is_core FROM old"),
        ("t_cluster_summary", "SELECT * FROM old WHERE size = 5"),
        ("t_cluster_events", "SELECT kind FROM old"),
        ("t_cluster_state", "SELECT part, substr(data, 2) AS data FROM old"),
        ("t_cluster_runs", "SELECT run, time FROM old"),
    ],
)
@only("sqlite", "postgresql")
def test_a_table_that_only_looks_like_ours_is_left_alone_after_an_import(site, folder, name, query):
    three_clusters(site)
    site.run(f"ALTER TABLE {name} RENAME TO old", f"CREATE TABLE {name} AS {query}")
    copy = moved(site, folder)
    copy.run(insert("t", [(99, 0.4, 0)]))
    before = [copy.run(f"SELECT * FROM {table}") for table in RESULTS]
    with pytest.raises(ValueError, match=f"{name} (exists and was not made by|is not a) densetide"):
        refresh(copy.url, "t")
    assert [copy.run(f"SELECT * FROM {table}") for table in RESULTS] == before
