"""Inputs that could give a wrong table without anyone noticing."""

import shutil
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import densetide
from reference import assert_is_dbscan

from densetide import IncrementalDBSCAN, LeaDenStream, load, river, suggest_parameters

RELEASED = Path(__file__).parents[1] / "fixtures" / "released"
PLACES = ["--id", "id", "--lat", "lat", "--lon", "lon", "--eps", "1km", "--min-samples", 2]
NO_IDS = ["--columns", "x,y", "--eps", 1, "--min-samples", 2]
# At 60 degrees north these are 0.8 km apart; read the other way round, 1.7 km.
NORTH = np.array([[60, 10], [60, 10.015], [60, 10.03]])


@pytest.fixture(autouse=True)
def _in_a_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def refresh(text, *options, name="in.csv"):
    Path(name).write_text(text)
    return densetide("refresh", name, "--state", "state", *options)


@pytest.mark.parametrize(
    "names",
    [
        "longitude,latitude",
        "lng,lat",
        "x,y",
        "LON,LAT",
        "pickup_long,pickup_lat",
        "decimalLongitude,other",
        "a,lat",
    ],
)
def test_names_say_which_column_is_the_latitude(names):
    frame = pd.DataFrame(NORTH[:, ::-1], columns=names.split(","))
    model = IncrementalDBSCAN("1km", 2, "haversine").fit(frame)
    assert_is_dbscan(model.labels_, [True] * 3, NORTH, 1, 2, "haversine")
    assert IncrementalDBSCAN("1km", 2, "haversine").fit(NORTH).predict(frame).tolist() == [0, 0, 0]
    assert LeaDenStream("1km", 1.5, metric="haversine").fit(frame).clusters_.centre[0, 0] == pytest.approx(60)
    options = ["--columns", names, "--metric", "haversine", "--eps", "1km", "--json"]
    assert refresh(frame.to_csv(), *options, "--min-samples", 2).facts["clusters"] == 1
    assert densetide("stream", "in.csv", *options, "--min-weight", 1.5).facts["clusters"] == 1
    one_by_one = river.LeaDenStream("1km", 1.5, metric="haversine")
    for row in frame.to_dict("records"):
        one_by_one.learn_one(row)
    assert one_by_one.n_clusters == 1


def test_suggestions_read_the_latitude_by_name_too():
    places = np.random.default_rng(0).normal([35, 139], 0.1, (200, 2))
    expected = suggest_parameters(places, "haversine").eps
    frame = pd.DataFrame(places[:, ::-1], columns=["x", "y"])
    frame.to_csv("in.csv")
    assert suggest_parameters(frame, "haversine").eps == expected
    assert (
        densetide("suggest", "in.csv", "--columns", "x,y", "--metric", "haversine", "--json").facts["eps"]
        == expected
    )


@pytest.mark.filterwarnings("default")
def test_a_model_that_was_stored_swapped_opens_and_says_so():
    result = refresh("id,x,y\n1,60,10\n", "--id", "id", "--lat", "x", "--lon", "y", "--eps", "1km")
    assert "swapped" not in result.err  # it was told which is which
    shutil.copy(RELEASED / "swapped" / "state", "state")
    assert "reads 'x' as the latitude" in densetide("info", "state").out
    assert "reads 'x' as the latitude" in refresh("id,x,y\n99,60,10\n").err
    with pytest.warns(UserWarning, match="swapped"):
        assert len(load("state").assignments()) == 57


def numbered(rows):
    return "x,y\n" + "".join(f"{row},{row % 7}\n" for row in rows)


def test_without_ids_a_file_that_grew_adds_only_its_new_rows():
    refresh(numbered(range(20)), *NO_IDS)
    assert refresh(numbered(range(30)), "--json").facts["inserted"] == 10
    assert refresh(numbered(range(35)), "--json", name="renamed.csv").facts["inserted"] == 5
    assert refresh(numbered(range(-4, 35)), "--json").facts["inserted"] == 4  # the newest come first
    assert refresh(numbered(range(20)), "--json").facts["skipped"] == ["in.csv"]
    assert refresh(numbered(range(100, 120)), "--json").facts["rows"] == 59


def test_without_ids_an_edited_file_is_refused():
    refresh(numbered(range(20)), *NO_IDS)
    refresh(numbered(range(40)))
    assert "was applied before" in refresh(numbered(range(50)).replace("\n30,", "\n300,")).err
    assert refresh(numbered(range(40, 50)), "--json").facts["rows"] == 50


def test_a_state_that_has_only_digests_knows_a_file_that_grew():
    shutil.copy(RELEASED / "no-ids" / "state", "state")
    first, second = ((RELEASED / "no-ids" / f"night-{night}.csv").read_text() for night in (1, 2))
    assert refresh(second, "--json").facts["skipped"] == ["in.csv"]
    assert refresh(first + "0,50,0,1,0.1,2024-06-01\n" * 5, "--json").facts["inserted"] == 5
    assert refresh(second + "0,60,0,1,0.1,2024-06-01\n" * 3, "--json").facts["inserted"] == 3


def catalogue(ids, tail=""):
    return f"id,lat,lon{tail}\n" + "".join(f"{id},37.{id:03},-122.{id:03}5{tail}\n" for id in ids)


@pytest.mark.parametrize(
    ("tail", "end"), [("", "37.054,-1"), ("", "37.054,-122.05"), ("", "37.054,"), (",note", "-122.0545,no")]
)
def test_a_snapshot_that_is_cut_off_is_refused(tail, end):
    whole = catalogue(range(100), tail)
    refresh(whole, *PLACES)
    before = Path("state").read_bytes()
    result = refresh(whole[: whole.index(end) + len(end)], "--snapshot")
    assert (result.code, "in.csv, line 56: the file seems cut off" in result.err) == (1, True)
    assert Path("state").read_bytes() == before
    assert refresh(catalogue(range(55), tail), "--snapshot", "--json").facts["deleted"] == 45


def test_a_file_with_no_final_newline_is_not_thereby_cut_off():
    refresh(catalogue(range(100)), *PLACES)
    assert (
        refresh(catalogue(range(0, 100, 1)).replace("-122.0995", "-122.1").strip(), "--json").facts[
            "corrected"
        ]
        == 1
    )
    assert (
        refresh(catalogue([*range(30), *range(40, 90)]).strip(), "--snapshot", "--json").facts["deleted"]
        == 20
    )


@pytest.mark.parametrize("scale", ["minmax", "standard"])
@pytest.mark.parametrize("listed", [True, False])
def test_a_column_that_was_constant_when_it_was_scaled_must_stay_so(scale, listed):
    if listed:
        rows = "id,x,y,c\na,0,0,0.1\nb,1,1,0.1\nc,2,2,0.1\n"
        refresh(rows, "--id", "id", "--columns", "x,y,c", "--eps", 1, "--scale", scale)
    else:
        shutil.copy(RELEASED / scale / "state", "state")
    assert refresh("id,x,y,c\nd,3,3,0.1\n").code == 0
    result = refresh("id,x,y,c\ne,3,3,0.1\nf,3,3,250\n")
    assert result.code == 1
    assert "in.csv, line 3: column 'c' is 250, but it was 0.1 in every row" in result.err


@pytest.mark.parametrize(
    ("text", "options", "note"),
    [
        ("id,lat,lon\na,0,0\nb,0,0\nd,40.7,-74\n", [], "placeholder"),
        ("id,lat,lon\na,0.785,0.122\nb,0.786,0.122\n", [], "radians"),
        ("id,lat,lon,day\na,40,10,2024-01-01\n", ["--time", "day"], "--time limits nothing"),
        ("id,lat,lon\na,40,10\n", [], "new model"),
        ("id,lat,lon\na,40,10\n", ["--dry-run", "--labels", "out.csv"], "wrote out.csv"),
    ],
)
def test_the_summary_points_at_the_likely_cause(text, options, note):
    assert note in refresh(text, *PLACES, *options).err
    if note in ("placeholder", "radians"):
        assert note in densetide("stream", "in.csv", *PLACES[:-2], "--min-weight", 2).err


def test_an_ordinary_run_gets_no_note():
    refresh("id,lat,lon\na,40,10\n", *PLACES)
    said = refresh("id,lat,lon\nb,40,10\n").err
    assert ("Note" in said, "new model" in said) == (False, False)


def test_a_report_that_is_not_a_page_is_told_so():
    refresh("id,lat,lon\na,40,10\n", *PLACES)
    assert "end its name in .html" in densetide("report", "state", "--out", "x.png").err


def test_an_empty_model_has_no_row():
    assert IncrementalDBSCAN().assignments(["a", "b"]).labels.tolist() == [-2, -2]
    assert len(IncrementalDBSCAN().assignments()) == 0


HOURLY = [f"r{hour},{hour % 2 / 10},{np.datetime64('2024-01-01T00') + hour}:00" for hour in range(96)]
TIMED = ["--id", "id", "--columns", "x", "--time", "t", "--eps", 1, "--min-weight", 3, "--half-life", "6h"]


@pytest.mark.parametrize("at", [0, 40, 96])
def test_a_stream_sets_a_mistyped_year_aside_by_its_line(at):
    Path("clean.csv").write_text("\n".join(["id,x,t", *HOURLY, ""]))
    Path("in.csv").write_text(
        "\n".join(["id,x,t", *HOURLY[:at], "typo,500,2042-01-01T00:00", *HOURLY[at:], ""])
    )
    result = densetide("stream", "in.csv", *TIMED)
    assert f"in.csv, line {at + 2}: the time 2042-01-01 is in the far future" in result.err
    assert result.out.splitlines()[:97] == densetide("stream", "clean.csv", *TIMED).out.splitlines()


def test_a_stream_says_when_its_times_are_out_of_order():
    Path("in.csv").write_text("\n".join(["id,x,t", *HOURLY[::-1], ""]))
    said = densetide("stream", "in.csv", *TIMED).err
    assert ("out of order" in said, "--eps" in said) == (True, False)


def test_a_stream_with_no_cluster_scores_its_noise_as_noise():
    Path("in.csv").write_text("x\n0\n50\n900\n")
    lines = densetide("stream", "in.csv", "--columns", "x", "--eps", 1, "--min-weight", 3).out.split()[1:]
    assert [float(line.split(",")[2]) < -1 for line in lines] == [True] * 3


def test_a_last_row_that_is_a_small_sum_by_chance_is_a_row():
    lines = "".join(f"r{at},{x}\n" for at, x in enumerate([*range(11), 55]))
    assert refresh(f"id,x\n{lines}", "--id", "id", "--columns", "x", "--eps", 1, "--json").facts["rows"] == 12
