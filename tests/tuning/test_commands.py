import numpy as np
import pytest
from commands import densetide


def write(path, X):
    np.savetxt(path, X, delimiter=",", header="x,y", comments="")
    return path


@pytest.fixture
def rows():
    random = np.random.default_rng(0)
    return random.normal(size=(5000, 2)) + 14 * random.integers(0, 2, (5000, 1))


@pytest.mark.parametrize("options", [("--columns", "x,y", "--scale", "minmax"), ("--lat", "x", "--lon", "y")])
def test_a_first_refresh_uses_and_stores_the_suggestion(tmp_path, rows, options):
    path, state = write(tmp_path / "rows.csv", rows[:500]), tmp_path / "state"
    suggested = densetide("suggest", path, *options)
    assert "suggested" in suggested.err
    refreshed = densetide("refresh", path, "--state", state, *options, "--json")
    assert suggested.out.strip() in refreshed.err
    assert (refreshed.facts["clusters"], refreshed.facts["advice"]) == (2, [])
    facts, stored = densetide("suggest", path, *options, "--json").facts, densetide("info", state, "--json")
    assert facts["eps"] == stored.facts["settings"]["eps"] == facts["alternatives"][0]["eps"]


def test_suggest_counts_empty_rows_and_names_bad_ones(tmp_path):
    path = tmp_path / "rows.csv"
    path.write_text("x,y\n1,2\n,3\n120,4\n")
    assert densetide("suggest", path, "--columns", "x,y", "--json").facts["unclustered"] == 1
    failed = densetide("suggest", path, "--lat", "x", "--lon", "y")
    assert failed.code and "line 4" in failed.err and "swapped" in failed.err
    path.write_text("x,y\n")
    assert "without a row" in densetide("suggest", path, "--columns", "x,y").err


@pytest.mark.parametrize("command", ["refresh", "stream"])
@pytest.mark.parametrize(
    ("eps", "stretch", "advice"),
    [
        (1e-5, 1, "nearly all is noise"),
        (100, 1, "nearly all is one cluster"),
        (500, 1000, "column 'y' spreads"),
    ],
)
def test_the_summary_says_what_to_try(tmp_path, rows, command, eps, stretch, advice):
    path = write(tmp_path / "rows.csv", rows[:500] * [1, stretch])
    result = densetide(command, path, "--state", tmp_path / "state", "--columns", "x,y", "--eps", eps)
    assert f"Note: {advice}" in result.err


@pytest.mark.filterwarnings("ignore:the stream has outgrown")
def test_the_summary_says_when_a_stream_has_outgrown_its_choice(tmp_path, rows):
    path = write(tmp_path / "rows.csv", np.vstack([rows, 100 * rows]))
    assert "outgrown" in densetide("stream", path, "--columns", "x,y", "--half-life", 500).err
