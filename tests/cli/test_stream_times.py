"""What the stream command says of odd times."""

from pathlib import Path

import pytest
from commands import densetide

OPTIONS = ["--columns", "x", "--time", "t", "--eps", 1, "--min-weight", 2, "--half-life", 100, "--json"]


@pytest.fixture(autouse=True)
def in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def run(times):
    Path("in.csv").write_text("x,t\n" + "".join(f"0.5,{time}\n" for time in times))
    return densetide("stream", "in.csv", "--state", "state", *OPTIONS)


def test_mistyped_first_rows_are_named_by_their_lines():
    result = run([9000, 5000, 1, 2, 3, 4])
    assert "line 2: the time 9000 is" in result.err
    assert "line 3: the time 5000 is" in result.err
    assert (result.facts["learned"], result.facts["bad"], result.facts["clusters"]) == (4, 2, 1)


def test_a_row_that_waits_counts_as_learned_only_when_its_jump_is_confirmed():
    first = run([1, 2, 3, 4, 9000]).facts
    assert (first["learned"], first["noise"], first["rows"]) == (4, 0, 4)
    assert first["advice"][0].startswith("in.csv, line 6: the time 9000")
    second = run([1, 2, 3, 4, 9000, 9001, 9002]).facts
    assert (second["learned"], second["rows"]) == (3, 7)


def test_one_late_row_is_no_reason_to_sort_but_a_reversed_file_is():
    times = list(range(0, 1000, 10))
    run(times)
    assert "out of order" not in run([*times, 5]).err
    Path("state").unlink()
    assert "out of order" in run(times[::-1]).err
