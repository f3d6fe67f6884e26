"""PostgreSQL as it is run in production: reloaded by TRUNCATE, replicated and pooled."""

import time
from concurrent.futures import ThreadPoolExecutor

import pytest
from warehouse.checks import SETTINGS, assert_exact, fill, only, remove_keys
from warehouse.databases import pgbouncer_program, pooled

from densetide.warehouse import refresh

pytestmark = only("postgresql")

PARTITIONS = [
    "CREATE TABLE whole (LIKE t) PARTITION BY RANGE (id)",
    "CREATE TABLE part PARTITION OF whole FOR VALUES FROM (0) TO (50)",
    "CREATE TABLE rest PARTITION OF whole DEFAULT",
    "INSERT INTO whole TABLE t",
]
CHILD = [
    "CREATE TABLE whole AS SELECT * FROM t WHERE id >= 50",
    "CREATE TABLE part () INHERITS (whole)",
    "INSERT INTO part SELECT * FROM t WHERE id < 50",
]
RELOAD = ["TRUNCATE part", "INSERT INTO part SELECT * FROM t WHERE id < 50"]
RENAME = "ALTER TABLE whole RENAME TO s"
SOURCES = {
    "partition": ([*PARTITIONS, RENAME], RELOAD),
    "child": ([*CHILD, RENAME], RELOAD),
    "view": ([*PARTITIONS, "CREATE VIEW s AS TABLE whole"], RELOAD),
    "table": (["CREATE TABLE s AS TABLE t"], ["TRUNCATE s", "INSERT INTO s TABLE t"]),
    "materialized": (["CREATE MATERIALIZED VIEW s AS TABLE t"], ["REFRESH MATERIALIZED VIEW s"]),
}


@pytest.mark.parametrize("source", SOURCES)
def test_a_reload_that_commits_during_a_run(site, source):
    """The run's user may read only three columns, and so may not use LOCK TABLE."""
    making, reloading = SOURCES[source]
    user = f"reader_{source}"
    fill(site)
    site.run(
        *making,
        f"CREATE USER {user} PASSWORD 'reading'",
        f"GRANT SELECT (id, x, y) ON s TO {user}",
        f"GRANT CREATE ON SCHEMA public TO {user}",
    )
    url = f"postgresql://{user}:reading@{site.url.rpartition('@')[2]}"
    refresh(url, "s", **SETTINGS)
    with ThreadPoolExecutor(1) as pool, site.cursor() as loader:
        for sql in ("BEGIN", *reloading):
            loader.execute(sql)
        run = pool.submit(refresh, url, "s")
        while not run.done() and not site.run("SELECT pid FROM pg_locks WHERE NOT granted"):
            time.sleep(0.02)
        loader.execute("COMMIT")
    assert (run.result()["deleted"], run.result()["unchanged"]) == (0, 200)


@pytest.mark.parametrize("keyless", [False, True])
def test_tables_in_a_publication(site, keyless):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    if keyless:
        remove_keys(site)
    site.run("CREATE PUBLICATION everything FOR ALL TABLES", "DELETE FROM t WHERE id < 60")
    assert refresh(site.url, "t")["deleted"] == 60
    assert_exact(site)
    site.run("DELETE FROM t_cluster_events WHERE run = 1")


def test_a_user_who_may_write_the_results_but_not_alter_them(site):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    remove_keys(site)
    site.run(
        "CREATE USER writer PASSWORD 'writing'",
        "GRANT ALL ON ALL TABLES IN SCHEMA public TO writer",
        "DELETE FROM t WHERE id < 60",
    )
    refresh(f"postgresql://writer:writing@{site.url.rpartition('@')[2]}", "t")
    assert_exact(site)


def test_behind_pgbouncer(site, missing):
    if pgbouncer_program() is None:
        missing("PgBouncer is absent; run .ci/install-postgres")
    fill(site)
    with pooled(site.url) as url:
        refresh(url, "t", **SETTINGS)
        site.run("DELETE FROM t WHERE id < 60")
        assert refresh(url, "t")["deleted"] == 60
    assert_exact(site)
