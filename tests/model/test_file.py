"""A state file's past, through the command line and Python."""

from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import densetide
from reference import assert_is_dbscan

from densetide import IncrementalDBSCAN, export, history, info, load, refresh, retune, undo
from densetide.model import pages

FIRST = ["--id", "id", "--columns", "x", "--eps", 1, "--min-samples", 2]


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(lines, *options):
    Path("in.csv").write_text(lines.replace(" ", "\n") + "\n")
    return densetide("refresh", "in.csv", "--state", "state", *options)


def exported(*options):
    result = densetide("export", "state", *options, "-")
    assert result.code == 0, result.err
    return result.out.split()[1:]


@pytest.mark.parametrize(
    "first", [FIRST, FIRST[2:], [*FIRST, "--window", 3]], ids=["ids", "no ids", "window"]
)
def test_a_retry_changes_nothing_and_writes_the_same_outputs(first):
    outputs = ["--changes", "changes.csv", "--events", "events.csv", "--labels", "labels.csv"]
    for lines in ("id,x a,0 b,1 c,3 d,4", "id,x e,2 f,9 g,10 h,11"):
        assert run(lines, *first, *outputs).code == 0
        written, state = [Path(path).read_text() for path in outputs[1::2]], Path("state").read_bytes()
        assert all(len(text.split()) > 1 for text in written)
        assert "Nothing changed: this input was already applied by run" in run(lines, *outputs).err
        assert [Path(path).read_text() for path in outputs[1::2]] == written
        assert Path("state").read_bytes() == state


def test_another_input_that_changes_nothing_has_no_changes():
    run("id,x a,0 b,1", *FIRST)
    result = run("id,x b,1", "--changes", "-")
    assert (result.out, result.err.splitlines()[-1]) == ("id,before,after\n", "Nothing changed")


def test_history_and_undo_read_well():
    run("id,x a,0 b,1 c,3 d,4", *FIRST)
    assert "This was run 2" in run("id,x e,2").err
    assert "This was run 3, which went back to run 1" in densetide("undo", "state").err
    assert densetide("retune", "state", "--eps", 2, "--changes", "-").out.split()[1:] == ["c,1,0", "d,1,0"]
    lines = densetide("history", "state").out.splitlines()
    assert [line.rpartition("  ")[2] for line in lines[1:]] == [
        "refresh (eps 1.0, min-samples 2)",
        "refresh",
        "undo, to run 1",
        "retune (eps 2.0)",
    ]
    assert densetide("history", "state", "--cluster", 1).out.splitlines() == [
        "Cluster #1 is gone",
        "  run 1: #1 was born (2 rows)",
        "  run 2: #0 took in #1 (5 rows)",
        "  run 3: #0 split off #1 (2 rows)",
        "  run 4: #0 took in #1 (4 rows)",
        "Rows after each run:",
        "  run 1: 2",
        "  run 3: 2",
    ]


def test_an_undone_file_without_ids_can_be_applied_again():
    run("x 0 1", *FIRST[2:])
    run("x 5 6")
    undo("state")
    assert run("x 5 6", "--json").facts["inserted"] == 2
    undo("state", to_run=2)
    assert "Skipped" in run("x 5 6").err
    assert exported("--labels") == ["0,0,true", "1,0,true", "2,1,true", "3,1,true"]


def test_a_window_can_be_added_narrowed_removed_and_undone():
    run(
        "id,x,t a,0,2024-01-01 b,1,2024-01-05 z,,2024-01-02 c,2,2024-01-09 d,3,2024-01-10",
        *FIRST,
        "--time",
        "t",
    )
    everything = exported("--labels")
    assert retune("state", window="7d").expired == 1
    assert exported("--labels") == ["b,0,true", "c,0,true", "d,0,true"]
    assert retune("state", window="2d").rows == 2
    retune("state", window="none")
    assert run("id,x,t e,4,2025-01-01", "--json").facts["rows"] == 3
    undo("state", to_run=2)
    assert run("id,x,t e,4,2024-01-13", "--json").facts["expired"] == 1
    undo("state", to_run=1)
    assert exported("--labels") == everything
    assert "needs a unit" in densetide("retune", "state", "--window", 5).err


def test_a_window_of_rows_can_be_added_and_removed():
    run("id,x c,2 a,0 z, b,1", *FIRST)
    retune("state", window=2)
    assert run("id,x d,2", "--labels", "-").out.split()[1:] == ["b,0,true", "d,0,true", "z,,false"]
    retune("state", window="none")
    assert run("id,x e,3", "--json").facts["rows"] == 3
    undo("state", to_run=3)
    assert run("id,x f,3", "--labels", "-").out.split()[1:] == ["d,0,true", "f,0,true"]
    assert exported("--run", 1, "--labels") == ["c,0,true", "a,0,true", "b,0,true", "z,,false"]
    assert "has no times" in (undo("state", to_run=1) and densetide("retune", "state", "--window", "3d").err)


def test_undo_brings_back_a_row_that_waited():
    run("id,x,t a,0,1 b,1,2 c,2,3 d,3,900", *FIRST, "--time", "t", "--window", 10)
    assert run("id,x,t e,4,901", "--json").facts["expired"] == 3
    assert (undo("state").set_aside, exported("--labels")) == (1, ["a,0,true", "b,0,true", "c,0,true"])


def test_all_that_changes_between_load_and_save_is_one_run():
    run("id,x a,0 b,1 c,3 d,4 z,", *FIRST)
    run("id,x e,2")
    model = load("state")
    model.update([[9], [10]], ["f", "z"])
    model.update([[50]], ["a"], delete=["e"])
    model.update([[0]], ["a"])
    for path in ("state", "copy"):
        model.save(path)
        runs = history(path).runs
        assert [(run.kind, run.inserted, run.deleted) for run in runs[1:]] == [
            ("refresh", 1, 0),
            ("save", 2, 1),
        ]
    assert [event[:2] for event in runs[2].events] == [("born", 2), ("split", 0)]
    assert exported("--run", 1, "--labels") == ["a,0,true", "b,0,true", "c,1,true", "d,1,true", "z,,false"]
    assert run("id,x g,11", "--json").facts["run"] == 4
    assert load("state").assignments().ids.tolist() == ["b", "c", "d", "f", "z", "a", "g"]


def test_each_save_of_a_changed_model_is_a_run_and_a_new_fit_starts_again():
    model = IncrementalDBSCAN(1, 2).fit([[0], [1]])
    for change in (lambda: None, lambda: model.update([[2]]), lambda: model.retune(eps=0.5), lambda: None):
        change()
        model.save("state")
    assert [(run.rows, run.eps) for run in history("state").runs] == [(2, 1), (3, 1), (3, 0.5)]
    undo("state")
    assert (load("state").eps, load("state").assignments().labels.tolist()) == (1, [0, 0, 0])
    model.fit([[5]]).save("other")
    assert info("other").run == 1


def test_a_small_change_rewrites_few_pages(monkeypatch):
    random, written = np.random.default_rng(0), []
    frame = pd.DataFrame(random.random((60_000, 2)) * 400, columns=["x", "y"])
    frame.to_csv("in.csv", index_label="id")
    refresh("in.csv", "state", id="id", columns=["x", "y"], eps=1, min_samples=3)
    (frame[:10] + 1).to_csv("in.csv", index_label="id")
    write_pages = pages.write_pages
    monkeypatch.setattr(
        pages, "write_pages", lambda *given: written.extend(given[1].sizes) or write_pages(*given)
    )
    assert refresh("in.csv", "state").corrected == 10
    assert 10 <= len(written) <= 40  # of 235


def test_the_size_levels_off_on_a_sliding_window():
    random, sizes = np.random.default_rng(0), []
    for night in range(300):
        rows = random.normal(night / 20, 3, (100, 2))
        pd.DataFrame(rows, 100 * night + np.arange(100), ["x", "y"]).to_csv("in.csv", index_label="id")
        refresh("in.csv", "state", id="id", columns="x,y", eps=0.3, min_samples=5, window=3000, keep_runs=10)
        sizes.append(Path("state").stat().st_size)
    assert (
        sizes[-1] - sizes[99] < 200 * 900
    )  # the runs and their events; the rows would take 3,300 bytes a run
    model = load("state").assignments()
    assert model.ids.tolist() == list(range(27_000, 30_000))


def test_ids_may_turn_to_text_and_weights_may_come_later():
    IncrementalDBSCAN(1, 2).fit(pd.DataFrame({"x": [0, 1, 5]}), ids=[1, 2, 3]).save("state")
    assert run("id,x,w 007,9,2", "--id", "id", "--weight", "w", "--json").facts["born"] == 1
    assert exported("--run", 1, "--labels") == ["1,0,true", "2,0,true", "3,-1,false"]
    undo("state")
    rows = load("state").assignments()
    assert_is_dbscan(rows.labels, rows.is_core, [[0], [1], [5]], 1, 2)
    export("state", since=1, changes="changes.csv")
    assert Path("changes.csv").read_text() == "id,before,after\n"


def test_a_model_that_was_emptied_gives_no_id_again():
    model = IncrementalDBSCAN(1, 1).fit([[0], [5]], ids=["a", "b"])
    model.save("state")
    model.update(delete=["a", "b"])
    model.save("state")
    assert load("state").update([[9]], ["c"]).after.tolist() == [2]
    assert run("id,x c,9", "--id", "id", "--columns", "x", "--labels", "-").out.split()[1:] == ["c,2,true"]
    undo("state")
    assert load("state").update([[9]], ["c"]).after.tolist() == [3]
