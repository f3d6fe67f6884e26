"""What every store promises: a file, each database, and a Dask folder."""

import dataclasses
import json
from datetime import UTC, datetime, timedelta

import pytest
from model.homes import FIRST, assert_exact, changes_between


def line(name, start, count=3):
    return {f"{name}{at}": (start + at / 2, 0.0) for at in range(count)}


APART = line("a", 0, 5) | line("b", 3.5) | line("c", 20) | {"far": (50.0, 50.0), "nowhere": (None, None)}
JOINED = APART | {"bridge": (2.75, 0.0)}
MOVED = {id: place for id, place in JOINED.items() if id[0] != "c"} | line("d", 30) | {"far": (None, None)}


@pytest.fixture
def past(home):
    """The labels after each of three runs."""
    labels = []
    for rows in (APART, JOINED, MOVED):
        home.refresh(rows, **FIRST)
        labels.append(home.published())
        assert_exact(labels[-1], rows, 1, 3)
    return dict(enumerate(labels, 1))


def test_a_summary_is_a_dataclass_and_what_json_prints(home):
    home.refresh(APART, **FIRST)
    facts = home.refresh(JOINED)
    assert dataclasses.is_dataclass(facts)
    assert (facts.run, facts.inserted, facts["merged"], facts.unclustered) == (2, 1, 1, 1)
    assert facts.events[0][:3] == ("merged", 0, (1,))
    assert json.loads(json.dumps(facts))["events"] == [
        {"kind": "merged", "cluster": 0, "others": [1], "size": 9}
    ]
    info = home.run("info")
    assert (info.rows, info.clusters, info.run, info.format) == (13, 2, 2, 2)


def test_history_lists_the_runs_and_a_clusters_lineage(home, past):
    runs = home.run("history").runs
    assert [(run.run, run.kind, run.rows, run.inserted, run.deleted) for run in runs] == [
        (1, "refresh", 12, 12, 0),
        (2, "refresh", 13, 1, 0),
        (3, "refresh", 12, 3, 4),
    ]
    assert datetime.now(UTC) - timedelta(minutes=10) < runs[0].time <= runs[2].time <= datetime.now(UTC)
    taken_in = home.run("history", cluster=1)
    assert [event[:3] for event in taken_in.events] == [(1, "born", 1), (2, "merged", 0)]
    assert (taken_in.alive, taken_in.sizes) == (False, [(1, 3)])
    assert home.run("history", cluster=0).sizes == [(1, 5), (2, 9), (3, 9)]


def test_export_gives_any_kept_run_and_the_net_change_since_one(home, past):
    for run, labels in past.items():
        assert home.labels(run=run) == labels
        assert sorted(home.export("changes", run=run)) == changes_between(past.get(run - 1, {}), labels)
        assert sorted(home.export("changes", since=run)) == changes_between(labels, past[3])
        assert home.labels(as_of=home.run("history").runs[run - 1].time) == labels
    assert home.labels(as_of=datetime.now(UTC).date().isoformat()) == past[3]
    assert [(row[0], *row[2:]) for row in home.export("events", since=1)] == [
        (2, "merged", 0, [1], 9),
        (3, "born", 3, [], 3),
        (3, "died", 2, [], 3),
    ]
    assert home.export("clusters", run=1) == [
        (0, 5, 1, 5, 1, 0, 0, 0, 2, 0),
        (1, 3, 1, 3, 4, 0, 3.5, 0, 4.5, 0),
        (2, 3, 1, 3, 20.5, 0, 20, 0, 21, 0),
    ]


def test_undo_is_a_run_that_brings_back_ids_and_never_reuses_one(home, past):
    facts = home.run("undo")
    assert (facts.run, facts.restores, home.published()) == (4, 2, past[2])
    assert [event[:2] for event in facts.events] == [("born", 2), ("died", 3)]
    assert home.run("undo", to_run=1).events[0][:3] == ("split", 0, (1,))
    assert home.published() == past[1]
    assert home.refresh(APART | line("e", 40)).events[0][:2] == ("born", 4)
    home.run("undo", to_run=3)
    assert home.published() == past[3]
    assert [row[:3] for row in home.export("clusters")] == [(0, 9, 1), (3, 3, 3)]
    assert not home.refresh(MOVED).is_run


def test_retune_keeps_ids_and_can_be_undone(home):
    home.refresh(APART, **FIRST)
    before = home.published()
    facts = home.run("retune", eps=1.5)
    assert (facts.run, facts.settings["eps"], [event[:3] for event in facts.events]) == (
        2,
        1.5,
        [("merged", 0, (1,))],
    )
    assert_exact(home.published(), APART, 1.5, 3)
    assert home.published()["c0"] == before["c0"]
    with pytest.raises(ValueError, match=r"contradicts the state.*densetide retune --eps 1"):
        home.refresh(APART, **FIRST)
    again = home.run("retune", eps=1.5)
    assert (again.is_run, again.batches) == (False, facts.batches)
    assert (home.run("undo").settings["eps"], home.published()) == (1, before)
    home.refresh(JOINED, **FIRST)
    assert_exact(home.published(), JOINED, 1, 3)


def test_retune_changes_the_scale(home):
    rows = {id: (x, y * 1000 + x % 1) for id, (x, y) in APART.items() if x is not None}
    home.refresh(rows, **FIRST)
    before = home.published()
    home.run("retune", scale="minmax", eps=0.015)
    assert_exact(home.published(), {id: (x / 50, y / 50_000) for id, (x, y) in rows.items()}, 0.015, 3)
    home.run("retune", scale="none", eps=1)
    assert_exact(home.published(), rows, 1, 3)
    assert home.run("undo", to_run=1).settings["scale"] is None
    assert home.published() == before


def test_the_same_rows_again_make_no_run(home, past):
    facts = home.refresh(MOVED)
    assert (facts.is_run, facts.run, facts.unchanged, facts.changed, facts.events) == (False, 3, 12, 0, [])
    assert len(home.run("history").runs) == 3


def test_dry_runs_readers_and_refusals_change_nothing(home, past):
    stored = home.stored()
    assert home.run("undo", dry_run=True).died == 1
    assert home.run("retune", min_samples=4, dry_run=True).died == 1
    assert home.refresh(APART, dry_run=True).split == 1
    home.labels(run=1), home.run("history"), home.run("info")
    out = home.folder / "refused.csv"
    for command, options, message in [
        ("undo", {"to_run": 4}, "has no run 4: its runs are 1 to 3"),
        ("undo", {"to_run": 0}, "has no run 0"),
        ("export", {"run": 9, "labels": out}, "has no run 9"),
        (
            "export",
            {"since": 4, "changes": out, "labels": home.folder / "refused.jsonl"},
            "from 0 to 3, not 4",
        ),
        ("export", {"as_of": "2001-01-01", "labels": out}, "no run by 2001-01-01"),
        ("export", {"as_of": "last week", "labels": out}, "takes a date"),
        ("export", {}, "say what to write"),
        ("history", {"cluster": 4}, "no cluster 4"),
        ("retune", {}, "give a setting"),
        ("retune", {"eps": -1}, "eps must be"),
        ("retune", {"min_samples": 0}, "min_samples must be"),
        ("retune", {"scale": "log"}, "scale must be"),
    ]:
        with pytest.raises(ValueError, match=message):
            home.run(command, **options)
    with pytest.raises(ValueError, match="would remove 9 of the 12 rows"):
        home.refresh(line("d", 30))
    assert home.stored() == stored
    assert not list(home.folder.glob("refused*"))


def test_keep_runs_bounds_the_rows_but_not_the_runs_or_the_events(home, past):
    home.refresh(MOVED | line("e", 40), keep_runs=2)
    assert home.labels(run=2) == past[2]
    for command, options in (
        ("undo", {"to_run": 1}),
        ("export", {"since": 1, "changes": home.folder / "c.csv"}),
    ):
        with pytest.raises(ValueError, match="run 1 are no longer kept; the oldest run that is kept is 2"):
            home.run(command, **options)
    home.refresh(MOVED)
    history = home.run("history")
    assert ([run.run for run in history.runs], history.oldest_run) == ([1, 2, 3, 4, 5], 3)
    assert [row[2] for row in home.export("events", run=2)] == ["merged"]
    assert home.run("history", cluster=1).sizes == [(1, 3)]
