"""Labels stay exact as the table changes."""

import csv
import gzip
import json
import subprocess
import sys
from itertools import groupby

import numpy as np
import pytest
from commands import densetide
from warehouse.checks import OPTIONS, SETTINGS, assert_exact, contents, fill
from warehouse.databases import insert

from densetide.warehouse import refresh, state_table


def test_the_real_change_log(site, data):
    """Eight months of an earthquake catalogue's inserts, corrections and deletes, a month at a time."""
    with gzip.open(data / "quakes" / "ncss_2026_changes.csv.gz", "rt") as file:
        log = list(csv.DictReader(file))
    site.run("CREATE TABLE t (id BIGINT PRIMARY KEY, x FLOAT8, y FLOAT8, stamp DATE)")
    done = {"inserted": 0, "corrected": 0, "deleted": 0}
    for _, entries in groupby(log, lambda entry: entry["snapshot_date"][:7]):
        last = {entry["id"]: entry for entry in entries}
        rows = [
            (int(key), float(entry["latitude"]), float(entry["longitude"]), entry["snapshot_date"])
            for key, entry in last.items()
            if entry["op"] != "delete"
        ]
        site.run(f"DELETE FROM t WHERE id IN ({','.join(last)})", insert("t", rows))
        facts = refresh(site.url, "t", id="id", lat="x", lon="y", eps="300m")
        assert_exact(site, eps=0.3, min_samples=5, metric="haversine")
        done = {name: count + facts[name] for name, count in done.items()}
    assert all(done.values())


def test_random_changes(site):
    random = np.random.default_rng(1)
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    for _ in range(10):
        ids = random.choice(240, 40, replace=False).tolist()
        places = [[None if random.random() < 0.1 else random.uniform(0, 7) for _ in "xy"] for _ in ids[10:]]
        rows = [(key, *place, 0) for key, place in zip(ids, places, strict=False)]
        site.run(f"DELETE FROM t WHERE id IN {tuple(ids)}", insert("t", rows))
        refresh(site.url, "t")
        assert_exact(site)


@pytest.mark.parametrize("site", ["postgresql"], indirect=True)
def test_a_transaction_that_commits_after_a_later_one_was_seen(site):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    with site.cursor() as slow:
        for sql in ("BEGIN", "UPDATE t SET x = 1, stamp = 300 WHERE id < 9", insert("t", [(500, 1, 1, 300)])):
            slow.execute(sql)
        site.run(insert("t", [(501, 2, 2, 400)]))
        assert refresh(site.url, "t")["inserted"] == 1
        slow.execute("COMMIT")
    assert refresh(site.url, "t")["corrected"] == 9
    assert_exact(site)


def test_only_changed_labels_are_written(site):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    site.run("UPDATE t_clusters SET cluster = 999", insert("t", [(500, 90, 90, 0)]))
    refresh(site.url, "t")
    assert site.run("SELECT id, cluster FROM t_clusters WHERE cluster <> 999") == [(500, -1)]


def test_events_carry_their_run_and_time(site):
    site.run("CREATE TABLE t (id INTEGER, x FLOAT8, y FLOAT8)")
    site.run(insert("t", [(row, 0 if row < 6 else 0.8, 0) for row in range(10)]))
    densetide("warehouse", site.url, *OPTIONS)
    larger, smaller = (row[0] for row in site.run("SELECT cluster FROM t_cluster_summary ORDER BY size DESC"))
    site.run(insert("t", [(10, 0.4, 0)]))
    assert densetide("warehouse", site.url, "--table", "t", "--json").facts["merged"] == 1
    yesterday = "datetime('now', '-1 day')" if site.kind == "sqlite" else "now() - INTERVAL '1 day'"
    [(run, cluster, others, size)] = site.run(
        f"SELECT run, cluster, others, size FROM t_cluster_events WHERE time > {yesterday} "
        "AND kind = 'merged'"
    )
    assert (run, cluster, json.loads(str(others)), size) == (2, larger, [smaller], 11)
    assert site.run("SELECT born, low_x, high_x FROM t_cluster_summary") == [(1, 0, 0.8)]


def test_a_window_drops_old_rows_once(site):
    fill(site)
    with pytest.raises(ValueError, match="--window needs --time"):
        refresh(site.url, "t", **SETTINGS, window=150)
    refresh(site.url, "t", **SETTINGS, time="stamp", window=150)
    site.run(insert("t", [(500, 1, 1, 209)]), "UPDATE t SET stamp = 200 WHERE id = 3")
    facts = refresh(site.url, "t")
    assert (facts["inserted"], facts["expired"]) == (2, 10)
    assert_exact(site, where="stamp > 59")


def test_a_table_that_starts_and_ends_empty(site):
    site.run("CREATE TABLE t (id INTEGER, x FLOAT8, y FLOAT8, stamp INTEGER)")
    refresh(site.url, "t", **SETTINGS)
    assert_exact(site)
    site.run("DROP TABLE t")
    fill(site)
    refresh(site.url, "t")
    assert_exact(site)
    site.run("DELETE FROM t")
    assert "--allow-purge" in densetide("warehouse", site.url, "--table", "t").err
    assert densetide("warehouse", site.url, "--table", "t", "--allow-purge").code == 0
    assert_exact(site)


def test_a_dry_run_writes_nothing(site):
    fill(site)
    assert densetide("warehouse", site.url, *OPTIONS, "--dry-run", "--json").facts["inserted"] == 200
    assert refresh(site.url, "t", **SETTINGS)["inserted"] == 200
    before = contents(site)
    site.run("DELETE FROM t WHERE id < 20")
    assert refresh(site.url, "t", dry_run=True)["deleted"] == 20
    assert contents(site) == before


def test_a_state_in_many_parts(site, monkeypatch):
    monkeypatch.setattr(state_table, "PART_BYTES", 20)
    monkeypatch.setattr(state_table, "BATCH_BYTES", 100)
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    assert site.run("SELECT count(*) FROM t_cluster_state")[0][0] > 300
    assert refresh(site.url, "t")["unchanged"] == 200
    site.run("DELETE FROM t_cluster_state WHERE kind = 'page' AND part = 200")
    with pytest.raises(ValueError, match="t_cluster_state is damaged"):
        refresh(site.url, "t")


@pytest.mark.parametrize(
    "loss", ["DROP TABLE t_clusters", "DELETE FROM t_clusters", "DROP TABLE t_cluster_summary"]
)
def test_lost_results_come_back(site, loss):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    site.run(loss)
    refresh(site.url, "t")
    assert_exact(site)


def test_a_refresh_does_not_wait_for_pandas_or_scikit_learn(site):
    fill(site)
    refresh(site.url, "t", **SETTINGS)
    site.run("UPDATE t SET x = -x WHERE id < 9", "UPDATE t SET x = NULL WHERE id = 9")
    script = "import sys, densetide.warehouse as w; w.refresh(sys.argv[1], 't'); print(*sys.modules)"
    loaded = subprocess.check_output([sys.executable, "-c", script, site.url], text=True).split()
    assert not {"pandas", "sklearn"} & set(loaded)
