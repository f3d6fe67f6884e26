"""The caller has the database's file open while it refreshes."""

import sqlite3
import subprocess
import sys
from concurrent.futures import ThreadPoolExecutor
from contextlib import closing

import duckdb
import pytest
from adbc_driver_duckdb import dbapi as adbc_duckdb
from adbc_driver_sqlite import dbapi as adbc_sqlite
from warehouse.checks import SETTINGS, assert_exact, fill, only

from densetide.warehouse import refresh

SQLITE_COPIES = {
    "sqlite3": lambda path: sqlite3.connect(path, isolation_level=None),
    "adbc": lambda path: adbc_sqlite.connect(path, autocommit=True),
}


def elsewhere(site, sql):
    """Run a statement in another process."""
    module = "sqlite3" if site.kind == "sqlite" else "duckdb"
    options = ", isolation_level=None, timeout=0" * (site.kind == "sqlite")
    script = (
        f"import sys, {module} as m; print(m.connect(sys.argv[1]{options}).execute(sys.argv[2]).fetchall())"
    )
    return subprocess.run([sys.executable, "-c", script, site.path, sql], capture_output=True, text=True)


@only("sqlite")
@pytest.mark.parametrize("copy", SQLITE_COPIES)
def test_an_idle_connection_to_a_file_in_wal_mode(site, copy):
    fill(site)
    site.run("PRAGMA journal_mode = WAL")
    with closing(SQLITE_COPIES[copy](site.path)) as connection, closing(connection.cursor()) as cursor:
        cursor.execute("UPDATE t SET stamp = 0")
        refresh(site.url, "t", **SETTINGS)
        cursor.execute("INSERT INTO t SELECT id + 200, x + 9, y, 0 FROM t")
        assert refresh(site.url, "t")["inserted"] == 200
        assert not elsewhere(site, "INSERT INTO t VALUES (400, 1, 1, 0)").returncode
        cursor.execute("INSERT INTO t VALUES (401, 2, 2, 0)")
        assert refresh(site.url, "t")["inserted"] == 2
    assert elsewhere(site, "PRAGMA integrity_check").stdout == "[('ok',)]\n"
    assert site.run("SELECT count(*) FROM t") == [(402,)]
    assert_exact(site)


@only("sqlite")
@pytest.mark.parametrize("copy", SQLITE_COPIES)
def test_the_callers_transaction_is_respected_and_keeps_its_lock(site, copy):
    fill(site)
    with closing(SQLITE_COPIES[copy](site.path)) as connection, closing(connection.cursor()) as cursor:
        cursor.execute("BEGIN IMMEDIATE")
        with pytest.raises(ValueError, match="holds the database's lock"):
            refresh(site.url, "t", **SETTINGS, wait=0)
        with pytest.raises(ValueError, match="is not a DuckDB database"):
            refresh(f"duckdb:///{site.path}", "t", **SETTINGS)
        assert "database is locked" in elsewhere(site, "DELETE FROM t").stderr


@only("duckdb")
def test_a_duckdb_connection_is_shared(site):
    fill(site)
    with duckdb.connect(site.path) as connection:
        refresh(site.url, "t", **SETTINGS)
        assert connection.execute("SELECT count(*) FROM t_clusters").fetchall() == [(200,)]
        assert "Could not set lock" in elsewhere(site, "DELETE FROM t").stderr


@only("duckdb")
@pytest.mark.parametrize("way", ["adbc", "attach", "read-only"])
def test_a_duckdb_file_that_cannot_be_shared_keeps_its_lock(site, way):
    fill(site)
    connect = {
        "adbc": lambda: adbc_duckdb.connect(site.path),
        "attach": lambda: duckdb.connect().execute(f"ATTACH '{site.path}' AS sales"),
        "read-only": lambda: duckdb.connect(site.path, read_only=True),
    }[way]
    with connect():
        with pytest.raises(ValueError, match="Close that connection first"):
            refresh(site.url, "t", **SETTINGS)
        assert "Could not set lock" in elsewhere(site, "DELETE FROM t").stderr
    assert refresh(site.url, "t", **SETTINGS)["inserted"] == 200


def test_threads_take_turns(site):
    fill(site)
    with ThreadPoolExecutor(3) as pool:
        runs = list(pool.map(lambda _: refresh(site.url, "t", **SETTINGS, wait=600), range(3)))
    assert sorted(run["inserted"] for run in runs) == [0, 0, 200]
    assert_exact(site)
