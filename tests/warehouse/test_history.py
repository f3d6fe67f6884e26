"""The past in plain SQL, and the result tables under undo and retune."""

import csv
from datetime import UTC, datetime, timedelta
from pathlib import Path

import numpy as np
import pytest
from warehouse.checks import (
    RESULTS,
    SETTINGS,
    assert_exact,
    contents,
    fill,
    labels,
    labels_before,
    only,
    points,
)
from warehouse.databases import insert

import densetide
from densetide.warehouse import refresh

INSTANT = timedelta(microseconds=1)


def change(site, random):
    """Inserts, corrections and deletes, with rows that lose or regain their place."""
    ids = random.choice(240, 30, replace=False).tolist()
    places = [[None if random.random() < 0.1 else random.uniform(0, 7) for _ in "xy"] for _ in ids[8:]]
    rows = [(key, *place, 0) for key, place in zip(ids, places, strict=False)]
    site.run(f"DELETE FROM t WHERE id IN {tuple(ids)}", insert("t", rows))


def some_runs(site, count, **options):
    """Returns the labels after each."""
    fill(site)
    random, shown = np.random.default_rng(2), []
    for run in range(count):
        if run:
            change(site, random)
        refresh(site.url, "t", **SETTINGS, **options)
        shown.append(labels(site))
    return shown


def times(site):
    return [run.time for run in densetide.history(site.url, "t").runs]


def after_each_run(site):
    return [labels_before(site, time + INSTANT) for time in times(site)]


def exported(site, moment, path):
    densetide.export(site.url, "t", as_of=moment, labels=path)
    with path.open() as file:
        _, *rows = csv.reader(file)
    return sorted((int(id), int(cluster) if cluster else None, core == "true") for id, cluster, core in rows)


def test_the_labels_as_of_a_date_are_those_that_were_shown_then(site, tmp_path):
    shown = some_runs(site, 3)
    for step in (
        lambda: densetide.undo(site.url, "t", to_run=1),
        lambda: densetide.retune(site.url, "t", eps=0.6),
        lambda: refresh(site.url, "t"),
        lambda: densetide.undo(site.url, "t"),
    ):
        step()
        shown.append(labels(site))
    assert shown[3] == shown[0] and shown[6] == shown[4]
    assert after_each_run(site) == shown
    assert [labels_before(site, time - INSTANT) for time in times(site)] == [[], *shown[:-1]]
    assert [exported(site, time, tmp_path / "out.csv") for time in times(site)] == shown
    assert site.run("SELECT kind, restores FROM t_cluster_runs WHERE run > 3 ORDER BY run") == [
        ("undo", 1),
        ("retune", None),
        ("refresh", None),
        ("undo", 5),
    ]


def test_runs_and_events_have_the_times_of_history(site):
    some_runs(site, 3)
    text = "time" if site.kind == "sqlite" else "CAST(time AT TIME ZONE 'UTC' AS TEXT)"
    for table in ("t_cluster_runs", "t_cluster_events"):
        found = site.run(f"SELECT DISTINCT run, {text} FROM {table} ORDER BY 1")
        assert [datetime.fromisoformat(time).replace(tzinfo=UTC) for _, time in found] == times(site)


def test_only_labels_that_were_replaced_are_in_the_past(site):
    some_runs(site, 1)
    assert site.run("SELECT * FROM t_cluster_past") == []
    for sql in (
        insert("t", [(500, 90, 90, 0)]),
        "UPDATE t SET x = 91 WHERE id = 500",
        "DELETE FROM t WHERE id = 500",
    ):
        site.run(sql)
        refresh(site.url, "t")
    assert site.run("SELECT * FROM t_cluster_past ORDER BY until_run") == [
        (500, None, None, 2),
        (500, -1, False, 4),
    ]


def test_a_date_before_the_kept_runs_has_no_labels(site):
    shown = some_runs(site, 6, keep_runs=3)
    assert after_each_run(site) == [[], [], *shown[2:]]
    assert not refresh(site.url, "t", keep_runs=1).is_run
    assert after_each_run(site) == [[], [], [], [], *shown[4:]]
    assert site.run("SELECT DISTINCT until_run FROM t_cluster_past") == [(6,)]
    refresh(site.url, "t", keep_runs=9)
    assert after_each_run(site) == [[], [], [], [], *shown[4:]]


def test_a_row_that_was_deleted_long_ago_is_in_no_table(site):
    site.run("CREATE TABLE t (id TEXT, x FLOAT8, y FLOAT8)", insert("t", [("secret", 0, 0), ("a", 0, 0)]))
    refresh(site.url, "t", **SETTINGS, keep_runs=2)
    site.run("DELETE FROM t WHERE id = 'secret'")
    for run, is_kept in enumerate([True, True, False]):
        site.run(insert("t", [(f"k{run}", 0, 0)]))
        refresh(site.url, "t")
        assert ("secret" in str(contents(site)[:-1])) == is_kept
    deltas = site.run("SELECT DISTINCT kind FROM t_cluster_state WHERE kind LIKE 'delta%' ORDER BY 1")
    assert deltas == [("delta 3",), ("delta 4",)]
    assert "secret" not in str(contents(site))


@pytest.mark.parametrize(
    "loss",
    [
        "DROP TABLE t_cluster_past",
        "DELETE FROM t_cluster_past WHERE id < 50",
        "DROP TABLE t_cluster_runs",
        "DELETE FROM t_cluster_runs WHERE run = 3",
    ],
)
def test_a_lost_past_comes_back(site, loss):
    shown = some_runs(site, 4, keep_runs=2)
    site.run(loss)
    assert not refresh(site.url, "t").is_run
    assert after_each_run(site) == [[], *shown[1:]]


@pytest.mark.parametrize("dropped", [RESULTS[:4], RESULTS], ids=["four", "six"])
def test_starting_afresh(site, dropped):
    some_runs(site, 3)
    earlier = times(site)
    site.run(*(f"DROP TABLE {name}" for name in dropped))
    summary = refresh(site.url, "t", **SETTINGS | {"eps": 0.7})
    assert (summary.new_model, summary.run) == (True, 1)
    assert_exact(site, eps=0.7)
    assert site.run("SELECT run, (SELECT count(*) FROM t_cluster_past) FROM t_cluster_runs") == [(1, 0)]
    assert labels_before(site, earlier[-1] + INSTANT) == []


@pytest.mark.parametrize("lost", [[], ["t_clusters"], ["t_clusters", "t_cluster_past", "t_cluster_summary"]])
def test_undo_and_retune_need_no_source(site, lost):
    shown = some_runs(site, 2)
    site.run("CREATE TABLE copy AS SELECT * FROM t", *(f"DROP TABLE {name}" for name in ["t", *lost]))
    densetide.undo(site.url, "t")
    assert labels(site) == shown[0]
    densetide.undo(site.url, "t")
    densetide.retune(site.url, "t", min_samples=3)
    assert after_each_run(site)[:4] == shown * 2
    site.run("CREATE TABLE t AS SELECT * FROM copy")
    assert_exact(site, min_samples=3)
    assert not refresh(site.url, "t").is_run


def test_dry_runs_and_refusals_write_nothing(site):
    some_runs(site, 2)
    before = contents(site)
    assert densetide.undo(site.url, "t", dry_run=True).changed
    assert densetide.retune(site.url, "t", eps=0.7, dry_run=True).changed
    with pytest.raises(ValueError, match="--window needs"):
        densetide.retune(site.url, "t", window=100)
    assert contents(site) == before


def test_a_row_that_is_dated_far_ahead_is_in_no_result(site):
    fill(site)
    refresh(site.url, "t", **SETTINGS, time="stamp", window=300)
    shown = [labels(site)]
    site.run("UPDATE t SET stamp = 99999 WHERE id = 7", insert("t", [(500, 1, 1, 99999)]))
    assert refresh(site.url, "t").set_aside == 2
    assert_exact(site, where="stamp < 999")
    shown.append(labels(site))
    assert not refresh(site.url, "t").is_run
    site.run("UPDATE t SET stamp = 200 WHERE stamp > 999")
    refresh(site.url, "t")
    assert_exact(site)
    assert after_each_run(site) == [*shown, labels(site)]


def test_the_past_begins_anew_when_the_key_changes_its_type(site):
    rows = [(row, x, y) for row, (x, y) in enumerate(points(50))]
    site.run(
        "CREATE TABLE t (id TEXT, x FLOAT8, y FLOAT8)", insert("t", [(f"k{id}", x, y) for id, x, y in rows])
    )
    refresh(site.url, "t", **SETTINGS)
    site.run("DROP TABLE t", "CREATE TABLE t (id INTEGER, x FLOAT8, y FLOAT8)", insert("t", rows))
    refresh(site.url, "t", allow_purge=True)
    shown = labels(site)
    site.run("DELETE FROM t WHERE id < 9", "DROP TABLE t_cluster_past")
    refresh(site.url, "t")
    assert after_each_run(site) == [[], shown, labels(site)]
    with pytest.raises(ValueError, match="the ids of that run do not fit"):
        densetide.undo(site.url, "t", to_run=1)
    assert_exact(site)


@only("sqlite")
def test_a_small_change_writes_few_parts(site):
    fill(site, 20_000)
    refresh(site.url, "t", **SETTINGS | {"eps": 0.2})
    before = set(site.run("SELECT number, data FROM t_cluster_state WHERE kind = 'page'"))
    site.run(
        "CREATE TABLE written (kind TEXT)",
        "CREATE TRIGGER noting AFTER INSERT ON t_cluster_state BEGIN INSERT INTO written VALUES (new.kind); END",
    )
    refresh(site.url, "t")
    assert site.run("SELECT * FROM written") == []
    site.run("DELETE FROM t WHERE id = 7")
    refresh(site.url, "t")
    assert 1 <= site.run("SELECT count(*) FROM written WHERE kind = 'page'")[0][0] <= 3 < len(before) / 20


def test_the_size_levels_off_on_a_sliding_window(site):
    """The list of runs and the events do grow, so these rows make no cluster."""

    def size():
        if site.kind != "postgresql":
            return Path(site.path).stat().st_size
        site.run(f"VACUUM {', '.join(RESULTS)}")  # as the server would by itself
        return site.run(f"SELECT {' + '.join(f'pg_total_relation_size({name!r})' for name in RESULTS)}")[0][0]

    places = np.random.default_rng(0).uniform(0, 1e6, (6000, 2)).tolist()
    site.run(
        "CREATE TABLE t (id INTEGER, x FLOAT8, y FLOAT8)",
        insert("t", [(row, *place) for row, place in enumerate(places)]),
    )
    sizes = []
    for run in range(1, 25):
        refresh(site.url, "t", **SETTINGS, keep_runs=2)
        sizes.append(size())
        site.run(f"UPDATE t SET id = id + 6000, x = x + 1e6 WHERE id < {2000 * run}")
    assert max(sizes[16:]) <= 1.2 * max(sizes[:10])
