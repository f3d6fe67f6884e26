"""Keys, column types and names as they are found in real databases."""

import uuid

import pytest
from warehouse.checks import SETTINGS, assert_exact, fill, points
from warehouse.databases import insert

from densetide.warehouse import refresh

KEYS = {
    "BIGINT": lambda row: 2**62 - row,
    "TEXT": lambda row: ["7", "007", " 7", 'é"', "'); DROP TABLE t; --"][row] if row < 5 else f"k{row}",
    "VARCHAR(9)": lambda row: str(row) if row < 100 else f"0{row}",  # they look like integers, at first
    "UUID": lambda row: str(uuid.UUID(int=row * 3**70)),
    "NUMERIC(9, 1)": lambda row: row + 0.5,
}


@pytest.mark.parametrize("kind", KEYS)
def test_labels_join_to_the_key(site, kind):
    rows = [(KEYS[kind](row), x, y, 0) for row, (x, y) in enumerate(points(120))]
    site.run(
        f"CREATE TABLE t (id {kind}, x NUMERIC(9, 3), y NUMERIC(9, 3), stamp INTEGER)",
        insert("t", rows[:100]),
    )
    refresh(site.url, "t", **SETTINGS)
    assert_exact(site)
    site.run(insert("t", rows[100:]), "DELETE FROM t WHERE x < 0.5", "UPDATE t SET y = NULL WHERE x > 5")
    refresh(site.url, "t")
    assert_exact(site)


@pytest.mark.parametrize("site", ["sqlite"], indirect=True)
def test_sqlite_values_of_any_type(site):
    site.run("CREATE TABLE t (id, x, y)", insert("t", [(row, None, None) for row in range(3000)]))
    site.run(insert("t", [(-1 - row, x, y if row % 2 else str(y)) for row, (x, y) in enumerate(points(90))]))
    assert refresh(site.url, "t", **SETTINGS)["unclustered"] == 3000
    assert_exact(site)
    site.run("UPDATE t SET id = CAST(id AS BLOB) WHERE id < 0")
    with pytest.raises(ValueError, match="the keys mix integer and blob"):
        refresh(site.url, "t")
    site.run("UPDATE t SET id = CAST(id AS BLOB)", "CREATE INDEX by_id ON t (id)")
    refresh(site.url, "t", allow_purge=True)
    assert_exact(site)


def test_a_key_that_changes_its_type(site):
    fill(site)
    site.run("CREATE VIEW v AS SELECT * FROM t")
    refresh(site.url, "v", **SETTINGS)
    site.run("DROP VIEW v", "CREATE VIEW v AS SELECT CAST(id AS TEXT) AS id, x, y FROM t")
    assert refresh(site.url, "v")["unchanged"] == 200
    assert_exact(site, "v")


def test_a_view_in_a_schema(site):
    fill(site)
    schema = "main" if site.kind == "sqlite" else "sales"  # DuckDB's database has this name too
    table = "sales.sales.v" if site.kind == "duckdb" else f"{schema}.v"
    if site.kind != "sqlite":
        site.run("CREATE SCHEMA sales")
    site.run(f"CREATE VIEW {table} AS SELECT * FROM t WHERE id > 20")
    assert refresh(site.url, f"{schema}.V", **SETTINGS)["inserted"] == 179
    assert refresh(site.url, f'"{schema}"."v"')["unchanged"] == 179
    assert_exact(site, table)


def test_names_stay_text(site):
    fill(site)
    name, quoted = "a.b\"; DROP TABLE t; --'", '"a.b""; DROP TABLE t; --\''
    site.run(f'CREATE TABLE {quoted}" AS SELECT id AS "select", x AS "x"" $1 ?", y AS "Y\'s %s" FROM t')
    settings = SETTINGS | {"id": "select", "columns": ['x" $1 ?', "y's %s"]}
    refresh(site.url, name, **settings)
    site.run(f'DELETE FROM {quoted}" WHERE "select" = 1')
    assert refresh(site.url, name)["deleted"] == 1
    assert site.run(f'SELECT count(*) FROM {quoted}_clusters" JOIN t USING (id)') == [(199,)]


@pytest.mark.parametrize("kind", ["TIMESTAMP", "TIMESTAMPTZ", "DATE"])
def test_dates_and_weights(site, kind):
    rows = [(day, 0, 0, f"2026-03-{day:02}", 2) for day in range(1, 21)]
    site.run(f"CREATE TABLE t (id INTEGER, x REAL, y INTEGER, seen {kind}, w NUMERIC)", insert("t", rows))
    refresh(site.url, "t", **SETTINGS, time="seen", window="3d", weight="w")
    assert site.run("SELECT size, weight FROM t_cluster_summary") == [(3, 6)]
