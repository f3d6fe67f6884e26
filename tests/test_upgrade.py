"""What the last release stored opens whole, and goes on as it would have there. See fixtures/released/make.py."""

import json
import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import densetide

from densetide import history, load

RELEASED = Path(__file__).parent / "fixtures" / "released"
CASES = sorted(path.parent.name for path in RELEASED.glob("*/case.json"))
STREAMS = [name for name in CASES if name.startswith("stream")]
EXACT = [name for name in CASES if "stream" not in name]
COUNTS = ["rows", "clusters", "noise", "unclustered", "inserted", "corrected", "deleted", "expired", "events"]

pytestmark = pytest.mark.filterwarnings("ignore:.*swapped")


@pytest.fixture
def case(name, tmp_path, monkeypatch):
    """What the release recorded. The test runs in a copy of its folder."""
    monkeypatch.chdir(shutil.copytree(RELEASED / name, tmp_path / name))
    return json.loads(Path("case.json").read_text("utf-8"))


def assert_holds(model, recorded):
    rows, clusters = model.assignments(), model.clusters_
    assert [rows[name].tolist() for name in ("ids", "labels", "is_core")] == recorded["rows"]
    assert [clusters[name].tolist() for name in ("id", "size", "born", "weight")] == recorded["clusters"]


def events_of(model):
    return json.loads(json.dumps(list(model.events_)))


def exported(*options):
    result = densetide("export", "state", *options, "--labels", "-")
    assert result.code == 0, result.err
    return result.out


def next_run(case, *options):
    return densetide(
        "refresh", "next.csv", "--state", "state", *case["options"].split(), *options, "--json"
    ).facts


@pytest.mark.parametrize("name", EXACT)
def test_an_exact_state_opens_whole_and_reading_changes_no_byte(case):
    content, before = Path("state").read_bytes(), case["before"]
    model = load("state")
    assert_holds(model, before)
    assert events_of(model) == before["events"]
    assert getattr(model, "labels_", np.empty(0)).tolist() == before.get("labels_", [])

    info = densetide("info", "state", "--json").facts
    assert info["settings"].items() >= before["info"].pop("settings").items()
    assert info.items() >= before["info"].items()
    runs = densetide("history", "state", "--json").facts["runs"]
    assert [run["rows"] for run in runs[-1:]] == [info["rows"]] * bool(info["batches"])
    assert len(exported().splitlines()) == 1 + info["rows"] + info["unclustered"]
    assert densetide("report", "state", "--out", "page.html").code == 0
    next_run(case, "--dry-run")
    assert Path("state").read_bytes() == content


@pytest.mark.parametrize("name", EXACT)
@pytest.mark.parametrize("saved_first", [False, True], ids=["as it was", "loaded and saved"])
def test_the_next_run_gives_the_same_ids_and_can_be_undone(case, saved_first):
    labels = exported()
    if saved_first:
        load("state").save("state")
        assert (densetide("info", "state", "--json").facts["format"], exported()) == (2, labels)
    summary = next_run(case, "--labels", "labels.csv", "--changes", "changes.csv")
    assert [summary[name] for name in COUNTS] == [case["summary"][name] for name in COUNTS]
    assert Path("labels.csv").read_text("utf-8") == case["labels"]
    assert sorted(Path("changes.csv").read_text("utf-8").split()) == sorted(case["changes"].split())
    assert densetide("info", "state", "--json").facts["format"] == 2
    assert_holds(load("state"), case["after"])

    if not case["before"]["rows"][0]:
        assert "nothing before it" in densetide("undo", "state").err
        return
    assert exported("--run", summary["run"] - 1) == labels
    assert densetide("undo", "state").code == 0
    assert exported() == labels
    assert_holds(load("state"), case["before"])


@pytest.mark.parametrize("name", ["integer-ids"])
def test_earlier_runs_are_listed_but_their_rows_were_never_kept(case):
    assert [(run.run, run.rows) for run in history("state").runs] == [(1, None), (2, 56)]
    assert "the oldest run that is kept is 2" in densetide("undo", "state").err
    assert Path("state").read_bytes() == (RELEASED / "integer-ids" / "state").read_bytes()


@pytest.mark.parametrize("name", ["integer-ids"])
def test_a_retune_migrates_and_can_be_undone(case):
    assert densetide("retune", "state", "--eps", 5, "--json").facts["clusters"] == 1
    assert densetide("undo", "state").code == 0
    assert_holds(load("state"), case["before"])


@pytest.mark.parametrize("name", STREAMS)
def test_a_stream_goes_on_as_it_would_have(case):
    def assert_stream_holds(model, recorded):
        assert model.leaders_.weight.tolist() == pytest.approx(recorded["weights"])
        assert model.predict(case["places"]).tolist() == recorded["predicted"]

    content = Path("state").read_bytes()
    assert_stream_holds(load("state"), case["before"])
    assert densetide("info", "state", "--json").facts["format"] == 1
    assert densetide("report", "state", "--out", "page.html").code == 0
    assert Path("state").read_bytes() == content

    model = load("state").partial_fit(pd.read_csv("next.csv"))
    assert model.labels_.tolist() == case["after"]["labels_"]
    model.save("state")
    assert densetide("info", "state", "--json").facts["format"] == 2
    assert_stream_holds(load("state"), case["after"])


@pytest.mark.parametrize("name", ["command-stream"])
def test_the_stream_command_resumes_its_input_and_its_outputs(case):
    result = densetide(
        "stream", "in.csv", "--state", "state", "--labels", "labels.csv", "--events", "events.csv"
    )
    assert result.code == 0, result.err
    assert Path("labels.csv").read_text() == case["labels"]
    assert Path("events.csv").read_text() == case["events"]
    assert densetide("info", "state", "--json").facts["format"] == 2
