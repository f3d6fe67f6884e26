"""``explain``: the rows that it names are those whose changes, taken back, undo the event."""

import numpy as np
import pytest
from commands import densetide as command
from reference import dbscan, distances

import densetide


class Night:
    """A state file of a table that maps each id to ``(x, y, weight)``, and is sent whole."""

    def __init__(self, folder, **settings):
        self.input, self.state, self.settings = folder / "rows.csv", folder / "state", settings

    def send(self, table):
        lines = [f"{id},{x},{y},{weight}\n" for id, (x, y, weight) in table.items()]
        self.input.write_text("id,x,y,w\n" + "".join(lines))
        options = {"id": "id", "columns": "x,y", "weight": "w", "snapshot": True, "allow_purge": True}
        return densetide.refresh(self.input, self.state, **options, **self.settings)

    def explain(self, **question):
        return densetide.explain(self.state, **question)


def line(first, xs, y=0):
    return {first + at: (float(x), y, 1) for at, x in enumerate(xs)}


LEFT, RIGHT = line(0, np.arange(0, 5.1, 0.25)), line(100, np.arange(10, 14.1, 0.25))
BRIDGE = line(200, [5.75, 6.25, 6.75, 7.25, 7.75, 8.25, 8.75, 9.25])
#: They run the length of both clusters, right up to the bridge, and trail off their far ends.
ELSEWHERE = line(300, np.arange(-4, 5, 0.25), 0.1) | line(400, np.arange(10.25, 17, 0.25), 0.1)


@pytest.fixture
def night(tmp_path):
    return Night(tmp_path, eps=1, min_samples=4)


def test_only_the_bridge_is_named_for_a_merge_and_for_a_split(night):
    for table in (LEFT | RIGHT, LEFT | RIGHT | BRIDGE | ELSEWHERE, LEFT | RIGHT):
        night.send(table)
    before = night.state.read_bytes()
    for cluster in (0, 1):
        (merge,) = night.explain(cluster=cluster, run=2).events
        assert (merge.kind, merge.others, merge.rows, merge.inserted) == ("merged", [1], [*BRIDGE], [*BRIDGE])
    for cluster in (0, 2):
        (split,) = night.explain(cluster=cluster).events
        assert (split.kind, split.others, split.rows, split.deleted) == ("split", [2], [*BRIDGE], [*BRIDGE])
    assert command("explain", night.state, "--cluster", 1).out.splitlines() == [
        "In run 2, cluster #0 took in #1.",
        "The merge was bridged by 8 rows:",
        "  inserted: 200, 201, 202, 203, 204, 205, 206, 207",
        "#1 had 17 rows before the run, and 0 after.",
    ]
    assert command("explain", night.state, "--cluster", 2, "--run", 3, "--json").facts["rows"] == [*BRIDGE]
    assert night.state.read_bytes() == before


@pytest.mark.parametrize(
    ("without", "within", "change"),
    [
        ({}, {"new": (6, 0.9, 1)}, "inserted"),
        ({"new": (50, 50, 1)}, {"new": (6, 0.9, 1)}, "corrected"),
        ({"new": ("", "", 1)}, {"new": (6, 0.9, 1)}, "corrected"),
        ({"new": (6, 0.9, 0.5)}, {"new": (6, 0.9, 1)}, "corrected"),
    ],
)
def test_a_border_row_that_makes_an_old_row_core_is_named(night, without, within, change):
    table = LEFT | line(100, np.arange(7, 9, 0.25)) | {"between": (6, 0, 1)}
    for rows in (without, within | line(300, [1.1, 2.1]), without):
        night.send(table | rows)
    (merge,), (split,) = (night.explain(cluster=0, run=run).events for run in (2, 3))
    assert (merge.kind, merge.rows, merge[change], merge.promoted) == (
        "merged",
        ["new"],
        ["new"],
        ["between"],
    )
    assert (split.kind, split.rows, split.demoted) == ("split", ["new"], ["between"])
    assert split["deleted" if change == "inserted" else change] == ["new"]


def test_a_cluster_that_is_moved_onto_another(night):
    night.send(LEFT | RIGHT)
    night.send(LEFT | line(100, np.arange(5, 9.1, 0.25)) | line(300, [1.1]))
    (merge,) = night.explain(cluster=1).events
    assert (merge.kind, merge.corrected, merge.inserted) == ("merged", [*RIGHT], [])


def test_births_deaths_and_runs_with_no_event(night):
    few = line(500, [30, 30.1, 30.2])
    for table in (LEFT | few, LEFT | few | line(503, [30.3, 2.1]), LEFT | few):
        night.send(table)
    (first,), (birth,), (death,) = (
        night.explain(cluster=c, run=r).events for c, r in ((0, 1), (1, 2), (1, 3))
    )
    assert (first.kind, first.rows) == ("born", [*LEFT])
    assert (birth.kind, birth.rows, birth.promoted) == ("born", [503], [*few])
    assert (death.kind, death.rows, death.demoted) == ("died", [503], [*few])
    assert str(night.explain(cluster=0, run=2)).splitlines() == [
        "Run 2 had no event for cluster #0.",
        "#0 had 21 rows before the run, and 22 after.",
    ]
    assert "did not exist" in str(night.explain(cluster=1, run=1))


def test_a_retune_or_an_undo_is_the_cause(night):
    night.send(LEFT | RIGHT)
    densetide.retune(night.state, eps=6)
    densetide.undo(night.state)
    model = densetide.load(night.state)
    model.retune(eps=7)
    model.save(night.state)
    retune, undo, saved = (night.explain(cluster=1, run=run) for run in (2, 3, 4))
    assert [(why.cause, why.events[0].kind, why.rows) for why in (retune, undo, saved)] == [
        ("retune", "merged", []),
        ("undo", "split", []),
        ("retune", "merged", []),
    ]
    assert "retune, which changed eps from 1.0 to 6.0" in str(retune)
    assert "undo, which went back to run 1" in str(undo)


def core_labels(table):
    rows = np.array(list(table.values()))
    labels = dbscan(rows[:, :2], 1, 5, weights=rows[:, 2])[0]
    return {id: label for id, label in zip(table, labels, strict=True) if label >= 0}


def test_taking_back_the_named_rows_undoes_each_event(tmp_path):
    random, night, seen = np.random.default_rng(0), Night(tmp_path, eps=1, min_samples=5), []

    def rows(ids):
        return {int(id): (*(random.random(2) * 20).tolist(), random.choice([0.5, 1, 1, 2])) for id in ids}

    new = rows(range(450))
    night.send(new)
    for run in range(2, 22):
        old, gone = new, random.choice(list(new), 40, replace=False)
        new = {id: row for id, row in old.items() if id not in gone} | rows(range(run * 500, run * 500 + 40))
        new |= {id: (*old[id][:2], 1.5) for id in gone[:5].tolist()}
        was, now = core_labels(old), core_labels(new)
        for event in night.send(new).events:
            why = night.explain(cluster=event.cluster, run=run).events
            (named,) = [each.rows for each in why if each.kind == event.kind]
            assert named and all(old.get(id) != new.get(id) for id in named)
            back = {id: row for id, row in new.items() if id not in named}
            undone = core_labels(back | {id: old[id] for id in named if id in old})
            densetide.export(
                night.state, run=run - (event.kind in ("split", "died")), labels=tmp_path / "l.csv"
            )
            labels = np.loadtxt(tmp_path / "l.csv", int, delimiter=",", skiprows=1, usecols=(0, 1))
            members = labels[labels[:, 1] == event.cluster, 0].tolist()
            lasting = [id for id in members if id in was and id in now and id in undone]
            if event.kind == "merged":
                pieces = {undone[id] for id in lasting}
                assert len({(undone[id], was[id]) for id in lasting}) == len(pieces)
                if len(pieces) < 2:  # the bridge was also all that kept one side alive
                    continue
            elif event.kind == "split":
                assert len({undone[id] for id in lasting}) == 1
            elif event.kind == "born":
                assert not any(id in undone for id in members if id in now)
            else:
                assert all(id in undone for id in members if id in was)
            seen.append(event.kind)
    assert min(map(seen.count, ("born", "died", "merged", "split"))) > 10


def test_rows_that_are_not_clustered_and_rows_that_expire(tmp_path):
    state, rows = tmp_path / "state", tmp_path / "rows.csv"

    def send(text):
        rows.write_text("id,x,t,op\n" + text)
        options = {"id": "id", "columns": "x", "time": "t", "op": "op", "eps": 1, "min_samples": 2}
        densetide.refresh(rows, state, window=10, **options)

    send("".join(f"{x},{x},{1 if x == 4 else 8},I\n" for x in range(9)) + "20,,8,I\n21,0,9000,I\n")
    send("9,9,12,I\n0,,,D\n")
    send("10,10,12,I\n")
    densetide.undo(state)
    kinds = {
        0: ("deleted", 2),
        4: ("expired", 2),
        10: ("undone", 4),
        20: ("blank", None),
        21: ("waiting", None),
    }
    for id, expected in (kinds | {1: ("core", None)}).items():
        why = densetide.explain(state, row=id)
        assert (why.id, why.kind, why.run) == (id, *expected)
        assert (
            densetide.load(state).explain(str(id))
            == why
            == command("explain", state, "--row", id, "--json").facts
        )
    assert command("explain", state, "--row", 0).out == "Row 0 is not in the model: run 2 deleted it.\n"
    assert "far ahead of the other rows, at 9000" in str(densetide.explain(state, row=21))
    (split,) = densetide.explain(state, cluster=0).events
    assert (split.kind, split.expired, split.deleted) == ("split", [4], [])


def test_every_kind_of_model_gives_the_same_answers(home):
    def send(table, **options):
        home.refresh(
            {id: (float(x), float(y)) for id, (x, y, _) in table.items()} | {999: (None, None)}, **options
        )

    table = LEFT | RIGHT | {900: (14.9, 0, 1), 901: (7.5, 30, 1)}
    send(table, id="id", columns="x,y", eps=1, min_samples=4)
    send(table | BRIDGE | ELSEWHERE)
    send(table, allow_purge=True)
    before, labels = home.stored(), home.labels()
    assert [home.run("explain", cluster=labels[0][0], run=run).rows for run in (2, 3)] == [[*BRIDGE]] * 2
    ids, X = np.array([*table]), np.array([*table.values()])[:, :2]
    for id, lengths in zip(ids[::4].tolist(), distances(X[::4], X), strict=True):
        assert sorted(home.run("explain", row=id).neighbors) == ids[lengths <= 1].tolist()
    assert home.run("explain", row=901).nearest_core[:2] == (20, labels[20][0])
    assert [home.run("explain", row=id).kind for id in (0, 901, 999, 200)] == [
        "core",
        "noise",
        "blank",
        "deleted",
    ]
    assert home.stored() == before


def test_distances_are_in_scaled_units(tmp_path):
    night = Night(tmp_path, eps=0.3, min_samples=2, scale="minmax")
    night.send({1: (0, 0, 1), 2: (25, 0, 1), 3: (100, 8, 1)})
    assert night.explain(row=1).distances == [0, 0.25]
    assert night.explain(row=3).nearest_core == (2, 0, 1.25)
    assert densetide.load(night.state).neighbors([[0, 2]]).distances.tolist() == [0.25]


@pytest.mark.parametrize(
    ("options", "message"),
    [
        ([], "either --row ID or --cluster N"),
        (["--row", 1, "--cluster", 0], "either --row ID or --cluster N"),
        (["--row", 1, "--run", 2], "--run goes with --cluster"),
        (["--row", "nobody"], "no row with the id nobody"),
        (["--row", 100], "no run that is kept removed it"),
        (["--cluster", 9], "no cluster 9"),
        (["--cluster", 0, "--run", 0], "runs are 1 to 3"),
        (["--cluster", 0, "--run", 4], "runs are 1 to 3"),
        (["--cluster", 0], "run 1 are no longer kept"),
        (["--cluster", 1, "--run", 2], "run 1 are no longer kept"),
    ],
)
def test_questions_that_have_no_answer(tmp_path, options, message):
    night = Night(tmp_path, eps=1, min_samples=4, keep_runs=1)
    for table in (LEFT | RIGHT, LEFT, LEFT | line(300, [1.1])):
        night.send(table)
    result = command("explain", night.state, *options)
    assert (result.code, result.out, message in result.err) == (1, "", True), result.err


def test_a_stream_has_no_rows_to_explain(tmp_path):
    densetide.LeaDenStream(1, 2).fit([[0], [0], [1]]).save(tmp_path / "state")
    with pytest.raises(ValueError, match="holds a stream, which keeps no rows"):
        densetide.explain(tmp_path / "state", row=0)
