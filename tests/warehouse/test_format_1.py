"""Tables that version 0.1 wrote go on. fixtures/make.py tells their story."""

import csv
import subprocess
import sys
from datetime import datetime
from pathlib import Path

import pytest
from warehouse.checks import assert_exact, labels, labels_before, only, table_names
from warehouse.databases import insert

import densetide
from densetide.warehouse import refresh
from densetide.warehouse.opening import open_table

TABLES = {"t": int, "named": "k{}".format, "stamped": int}
FAR_AHEAD = datetime(9000, 1, 1)

# Dies just before or just after the first statement that starts with the given words.
DYING = """
import os, sys
from densetide.warehouse import adbc, duck, refresh
url, words, when = sys.argv[1:]
def dying(execute):
    def run(self, sql):
        is_due = sql.startswith(words)
        if not (is_due and when == "before"):
            execute(self, sql)
        if is_due:
            os._exit(9)
    return run
for kind in (adbc.AdbcDatabase, duck.Duck):
    kind.execute = dying(kind.execute)
refresh(url, "t")
"""


@pytest.fixture(autouse=True)
def old_tables(site):
    site.run(*(Path(__file__).parent / "fixtures" / f"{site.kind}.sql").read_text().splitlines())


def everything(site):
    """Times are left to the file's bytes, as a driver may need another package to read them."""
    columns = {name: "run, kind, cluster" if name.endswith("_events") else "*" for name in table_names(site)}
    return {name: site.run(f"SELECT {listed} FROM {name}") for name, listed in columns.items()}


@pytest.mark.parametrize("table", TABLES)
def test_ids_and_run_numbers_go_on(site, table):
    key, before = TABLES[table], labels(site, table)
    site.run(insert(table, [(key(row), 70, 0, 40) for row in range(30, 34)]))
    summary = refresh(site.url, table)
    assert (summary.run, summary.inserted, summary.unchanged, summary.unclustered) == (4, 4, 17, 1)
    assert labels(site, table) == sorted(before + [(key(row), 4, True) for row in range(30, 34)])
    assert_exact(site, table)
    events = site.run(f"SELECT run, kind, cluster FROM {table}_cluster_events WHERE run > 1 ORDER BY 1")
    assert events == [(2, "merged", 0), (3, "died", 2), (4, "born", 4)]
    kept = site.run(f"SELECT run, is_kept FROM {table}_cluster_runs ORDER BY 1")
    assert kept == [(1, False), (2, False), (3, True), (4, True)]
    assert labels_before(site, FAR_AHEAD, table) == labels(site, table)
    assert densetide.info(site.url, table).format == 2
    densetide.undo(site.url, table)
    assert labels(site, table) == before


def test_a_run_that_changes_nothing_migrates_too(site):
    before = labels(site)
    summary = refresh(site.url, "t")
    assert (summary.run, summary.is_run, densetide.info(site.url, "t").format) == (3, False, 2)
    assert labels(site) == before == labels_before(site, FAR_AHEAD)
    with pytest.raises(ValueError, match="no longer kept"):
        densetide.undo(site.url, "t")


def test_a_retune_migrates(site):
    before = labels(site, "named")
    assert densetide.retune(site.url, "named", min_samples=7).died == 1
    assert_exact(site, "named", min_samples=7)
    densetide.undo(site.url, "named")
    assert labels(site, "named") == before


def test_reading_and_dry_runs_change_nothing(site, tmp_path):
    before, content = everything(site), site.path and Path(site.path).read_bytes()
    info = densetide.info(site.url, "t")
    assert (info.format, info.run, info.rows, info.unclustered) == (1, 3, 17, 1)
    assert info.bytes == len(before["t_cluster_state"][0][1])
    assert [run.merged for run in densetide.history(site.url, "t").runs] == [0, 1, 0]
    densetide.commands.report(site.url, tmp_path / "page.html", "t")
    densetide.export(site.url, "t", labels=tmp_path / "out.csv")
    with (tmp_path / "out.csv").open() as file:
        found = {int(row["id"]): row["cluster"] for row in csv.DictReader(file)}
    assert found == {id: "" if cluster is None else str(cluster) for id, cluster, _ in labels(site)}
    assert refresh(site.url, "t", dry_run=True).unchanged == 17
    assert densetide.retune(site.url, "t", min_samples=7, dry_run=True).died == 1
    assert everything(site) == before
    assert content == (site.path and Path(site.path).read_bytes())


def test_a_kill_during_the_migration_leaves_the_old_or_the_new(site):
    site.run("DELETE FROM t WHERE id = 22")
    before = everything(site)
    for words, when in (("DELETE", "after"), ("COMMIT", "before"), ("COMMIT", "after")):
        assert everything(site) == before
        assert subprocess.run([sys.executable, "-c", DYING, site.url, words, when]).returncode == 9
        with open_table(site.url, "t", writing=True):  # waits until the database has seen it die
            pass
    info = densetide.info(site.url, "t")
    assert (info.format, info.run) == (2, 4)
    assert_exact(site)


@only("postgresql")
@pytest.mark.parametrize("own_key", [False, True])
def test_grants_and_publications_last(site, own_key):
    if own_key:
        site.run("ALTER TABLE t_cluster_state ADD PRIMARY KEY (part)")
    site.run("CREATE PUBLICATION everything FOR ALL TABLES", "GRANT SELECT ON t_cluster_state TO PUBLIC")
    for row in range(3):
        site.run(f"DELETE FROM t WHERE id = {row}")
        refresh(site.url, "t", keep_runs=1)
    assert_exact(site)
    assert site.run("SELECT has_table_privilege('public', 't_cluster_state', 'SELECT')") == [(True,)]


@only("postgresql")
def test_only_the_owner_can_migrate(site):
    site.run("CREATE USER tenant PASSWORD 'renting'", "GRANT ALL ON ALL TABLES IN SCHEMA public TO tenant")
    with pytest.raises(ValueError, match="the table's owner must make this run"):
        refresh(f"postgresql://tenant:renting@{site.url.rpartition('@')[2]}", "t")
