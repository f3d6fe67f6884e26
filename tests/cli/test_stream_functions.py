"""A stream through the Python functions, and the commands that look at its state."""

import json
import pickle
from dataclasses import is_dataclass
from pathlib import Path

import numpy as np
import pytest
from commands import densetide, read_csv

from densetide import commands, load
from densetide.commands import stream, suggest
from densetide.core.state import load_state

OPTIONS = {"columns": ["x"], "eps": 1, "min_weight": 3, "half_life": 20}
FLAGS = ["--columns", "x", "--eps", 1, "--min-weight", 3, "--half-life", 20]


@pytest.fixture(autouse=True)
def feed(tmp_path, monkeypatch):
    """A cluster at 0 that dies, and one at 50 that lives."""
    monkeypatch.chdir(tmp_path)
    Path("in.csv").write_text("x\n" + "0\n" * 40 + "50\n" * 200)


def test_the_functions_return_what_the_commands_print():
    pairs = [
        (stream(Path("in.csv"), Path("a"), **OPTIONS), ["stream", "in.csv", "--state", "b", *FLAGS]),
        (suggest(Path("in.csv"), columns="x"), ["suggest", "in.csv", "--columns", "x"]),
        (commands.info("a"), ["info", "a"]),
        (commands.history("a"), ["history", "a"]),
        (commands.history("a", cluster=0), ["history", "a", "--cluster", 0]),
    ]
    for result, arguments in pairs:
        assert is_dataclass(result)
        assert json.loads(json.dumps(result)) == densetide(*arguments, "--json").facts
    summary = pairs[0][0]
    assert (summary.learned, summary.born, summary.died, summary.new_model) == (240, 2, 1, True)


def test_the_function_warns_of_bad_rows_and_refuses_a_negative_limit():
    Path("in.csv").write_text("x\n1\nnone at all\n2\n")
    with pytest.warns(UserWarning, match="line 3"):
        assert stream("in.csv", **OPTIONS).bad == 1
    with pytest.raises(ValueError, match="--max-bad-rows must be 0 or more"):
        stream("in.csv", max_bad_rows=-1, **OPTIONS)


def test_history_lists_the_checkpoints_and_a_clusters_life():
    stream("in.csv", "state", **OPTIONS)
    history = commands.history("state")
    assert [each.rows for each in history.checkpoints] == list(range(20, 241, 20))
    events = [(event.kind, event.cluster) for each in history.checkpoints for event in each.events]
    assert events == [("born", 0), ("born", 1), ("died", 0)]
    first, second = (commands.history("state", cluster=cluster) for cluster in (0, 1))
    assert ([event.kind for event in first.events], first.alive) == (["born", "died"], False)
    assert second.sizes[-1] == (240, pytest.approx(sum(0.5 ** (np.arange(200) / 20))))
    assert "rows learned" in densetide("history", "state").out
    assert "by 60 rows: #1 was born" in densetide("history", "state", "--cluster", 1).out
    assert "state has had no cluster 2" in densetide("history", "state", "--cluster", 2).err


def test_export_writes_the_clusters_as_they_are_now():
    stream("in.csv", "state", **OPTIONS)
    assert "after 240 rows" in densetide("export", "state", "--clusters", "out.csv").err
    [row] = read_csv(Path("out.csv"))
    assert (row["cluster"], float(row["centre_x"])) == ("1", pytest.approx(50))


@pytest.mark.parametrize(
    "arguments",
    [
        "export state --labels out.csv",
        "export state --events out.csv --clusters more.csv",
        "export state --clusters out.csv --run 1",
        "export state --clusters out.csv --since 0",
        "undo state",
        "retune state --eps 2",
        "merge state state --state out",
    ],
)
def test_what_needs_rows_or_runs_is_refused_and_changes_nothing(arguments):
    stream("in.csv", "state", **OPTIONS)
    before = {path: path.read_bytes() for path in Path().iterdir()}
    result = densetide(*arguments.split())
    assert result.code == 1
    assert result.err.startswith("Error: state ")
    assert "no rows or runs" in result.err
    assert {path: path.read_bytes() for path in Path().iterdir()} == before


def test_the_journal_lasts_through_load_pickle_and_save_but_not_through_fit():
    Path("in.csv").write_text("x\n1\n1\n1\n1")
    stream("in.csv", "state", labels="out.csv", **OPTIONS)
    notes = load_state("state").facts["notes"]
    model = pickle.loads(pickle.dumps(load("state")))
    model.save("state")
    assert load_state("state").facts["notes"] == notes
    Path("in.csv").write_text("x\n1\n1\n1\n10\n1\n")
    assert stream("in.csv", "state", labels="out.csv").rows == 5
    assert [row["id"] for row in read_csv(Path("out.csv"))] == list("01234")
    model.fit([[1.0]]).save("state")
    assert stream("in.csv", "state", columns="x").learned == 5
