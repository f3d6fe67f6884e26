"""A window follows the data's time, and not a mistyped one."""

import numpy as np
import pytest
from commands import densetide, read_csv

from densetide import IncrementalDBSCAN, load

DAY = np.timedelta64(1, "D")
START, TYPO = np.datetime64("2024-01-01"), np.datetime64("2042-01-15")
OPTIONS = ["--id", "id", "--columns", "x", "--eps", 1, "--min-samples", 2, "--time", "day", "--window", "30d"]


def month(first_id=0, start=START):
    """Four rows a day, which make that day's cluster."""
    days = np.repeat(np.arange(30), 4)
    return {"X": 10.0 * days[:, None], "ids": first_id + np.arange(120), "times": start + days * DAY}


def with_rows(table, times):
    extra = {"X": np.full((len(times), 1), -50.0), "ids": 900 + np.arange(len(times)), "times": times}
    return {name: np.concatenate([table[name], extra[name]]) for name in table}


def fitted(table):
    return IncrementalDBSCAN(1, 2, window="30d").fit(**table)


@pytest.fixture
def refresh(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)

    def run(lines, *options, state="state"):
        (tmp_path / "in.csv").write_text("\n".join(["id,x,day", *lines, ""]))
        return densetide("refresh", "in.csv", "--state", state, "--labels", "labels.csv", *options)

    return run


def lines_of(table):
    return [f"{id},{x},{day}" for id, (x,), day in zip(table["ids"], table["X"], table["times"], strict=True)]


@pytest.mark.parametrize("times", [[TYPO], [TYPO, TYPO + DAY], [TYPO + 400 * DAY * n for n in range(20)]])
@pytest.mark.parametrize("in_first_batch", [True, False])
def test_mistyped_years_change_no_other_row(times, in_first_batch):
    with pytest.warns(UserWarning, match="row 900: the time 2042-01-15 is in the far future"):
        if in_first_batch:
            model = fitted(with_rows(month(), times))
        else:
            model = fitted(month())
            assert not len(
                model.update([[-50]] * len(times), 900 + np.arange(len(times)), times=np.array(times))
            )
    assert list(model.assignments()) == list(fitted(month()).assignments())
    assert model.update([[-50]], [900], times=START + 30 * DAY).counts[:4] == (1, 0, 0, 4)


@pytest.mark.filterwarnings("ignore:row")
def test_a_mistyped_first_row_gives_way_to_the_rows_after_it():
    model, table = fitted({"X": [[-50]], "ids": [900], "times": TYPO}), month()
    for row in range(120):
        model.update(**{name: column[row : row + 1] for name, column in table.items()})
    assert model.assignments().ids.tolist() == list(range(120))


@pytest.mark.filterwarnings("ignore:row")
@pytest.mark.parametrize("size", [1, 3, 120])
def test_a_jump_that_later_rows_confirm_is_followed_and_loses_none_of_them(size, tmp_path):
    model, later = fitted(month()), month(200, START + 365 * DAY)
    for start in range(0, 120, size):
        model.update(**{name: column[start : start + size] for name, column in later.items()})
        if start < 20:
            model.save(tmp_path / "state")
            model = load(tmp_path / "state")
    assert sorted(model.assignments().ids.tolist()) == list(range(200, 320))


def test_a_placeholder_for_never_is_refused():
    with pytest.raises(ValueError, match="row 120: the time 9999-12-31 is a placeholder"):
        fitted(with_rows(month(), [np.datetime64("9999-12-31")] * 50))


def test_the_command_names_the_line_and_follows_a_confirmed_jump(refresh, tmp_path):
    result = refresh(lines_of(with_rows(month(), [TYPO])), *OPTIONS, "--json")
    assert "in.csv, line 122: the time 2042-01-15 is in the far future" in result.err
    assert (result.facts["rows"], result.facts["set_aside"]) == (120, 1)
    assert refresh(["900,-50,2024-01-30"], "--json").facts["rows"] == 121
    assert refresh(lines_of(month(200, START + 365 * DAY))[:11], "--json").facts["rows"] == 11


@pytest.mark.parametrize("days_ahead", [25, 400])
def test_a_snapshot_equals_a_fresh_run_after_a_row_ahead_is_deleted(refresh, tmp_path, days_ahead):
    refresh(lines_of(month()), *OPTIONS)
    assert refresh(lines_of(with_rows(month(), [START + (29 + days_ahead) * DAY])), "--snapshot").code == 0
    facts = refresh(lines_of(month()), "--snapshot", "--json").facts
    assert (facts["rows"], facts["clusters"], facts["set_aside"]) == (120, 30, 0)


def test_rows_that_left_the_window_are_no_news_in_a_snapshot(refresh):
    lines = lines_of(month()) + lines_of(month(200, START + 30 * DAY))
    assert refresh(lines, *OPTIONS, "--snapshot", "--json").facts["expired"] == 120
    assert refresh(lines, "--snapshot", "--json").facts["expired"] == 0


def test_a_window_of_rows_keeps_the_end_of_a_whole_table():
    model, X = IncrementalDBSCAN(1, 2, window=10), np.arange(50.0)[:, None]
    for ids, counts in (
        (np.arange(40), (10, 0, 0, 30, 0)),
        (np.arange(40), (0, 0, 0, 0, 10)),
        (np.arange(42), (2, 0, 0, 2, 8)),
        (np.delete(np.arange(42), 36), (1, 0, 1, 0, 9)),
    ):
        assert model.sync(X[ids], ids).counts[:5] == counts
        assert sorted(model.assignments().ids.tolist()) == ids[-10:].tolist()


def test_rows_with_no_position_expire_by_time(refresh, tmp_path):
    refresh(
        ["a,,2020-01-01", "b,0,2020-01-01", "c,0,2024-06-01", "d,1,2024-06-02", "e,,2024-06-02"], *OPTIONS
    )
    assert [row["id"] for row in read_csv(tmp_path / "labels.csv")] == ["c", "d", "e"]
    refresh(["f,0,2024-06-20", "g,0,2024-07-10"])
    assert [row["id"] for row in read_csv(tmp_path / "labels.csv")] == ["f", "g"]


def test_rows_with_no_position_expire_by_count(refresh, tmp_path):
    refresh(["a,,", "b,0,", "c,0,", "d,,", "e,1,"], *OPTIONS[:8], "--window", 3)
    assert [row["id"] for row in read_csv(tmp_path / "labels.csv")] == ["b", "c", "e", "d"]
    refresh(["f,0,", "g,0,"])
    assert [row["id"] for row in read_csv(tmp_path / "labels.csv")] == ["e", "f", "g"]


@pytest.mark.filterwarnings("ignore:row")
def test_old_mistyped_years_do_not_take_over_a_window_that_grows_quiet():
    model = fitted(with_rows(month(), [TYPO, TYPO, TYPO + DAY]))
    for row, day in enumerate([55, 80, 105]):
        model.update([[0]], [500 + row], times=START + day * DAY)
    assert model.assignments().ids.tolist() == [501, 502]
