import subprocess
import sys

import numpy as np
import pandas as pd
import pytest
from commands import densetide, read_csv
from reference import assert_is_dbscan

from densetide import IncrementalDBSCAN, load

FIRST = ["--id", "id", "--columns", "x", "--eps", 1, "--min-samples", 2]


@pytest.fixture
def refresh(tmp_path, monkeypatch):
    """Write lines to a file and refresh from it."""
    monkeypatch.chdir(tmp_path)

    def run(lines, *options):
        (tmp_path / "in.csv").write_text(lines.replace(" ", "\n") + "\n")
        return densetide("refresh", "in.csv", "--state", "state", *options)

    return run


def test_later_runs_need_only_the_input_and_the_state(refresh, tmp_path):
    refresh("id,x a,0 b,1 c,3 d,4", *FIRST)
    result = refresh("x,id 2,e", "--labels", "labels.csv", "--changes", "-")
    assert result.out == "id,before,after\nc,1,0\nd,1,0\ne,-2,0\n"
    assert "#0 took in #1 (5 rows)" in result.err
    assert read_csv(tmp_path / "labels.csv")[-1] == {"id": "e", "cluster": "0", "is_core": "true"}
    assert densetide("info", "state", "--json").facts["settings"]["eps"] == 1
    assert "5 rows, 1 cluster" in densetide("info", "state").out


@pytest.mark.parametrize(
    "option",
    [
        "--eps 2",
        "--min-samples 3",
        "--metric cosine",
        "--scale minmax",
        "--columns y",
        "--id x",
        "--weight x",
        "--window 5",
    ],
)
def test_a_setting_that_contradicts_the_state_says_how_to_rebuild(refresh, option):
    refresh("id,x a,0", *FIRST)
    result = refresh("id,x,y b,0,0", *option.split())
    assert (result.code, "contradicts the state" in result.err, "new state" in result.err) == (1, True, True)
    assert refresh("id,x b,0", *FIRST, "--json").facts["rows"] == 2


def test_a_snapshot_removes_absent_ids_but_not_most_of_them(refresh):
    refresh("id,x 1,0 2,1 3,2 4,3", *FIRST)
    assert refresh("id,x 1,0 2,1 4,3", "--snapshot", "--json").facts["deleted"] == 1
    assert "would remove 2 of the 3 rows" in refresh("id,x 1,0", "--snapshot").err
    assert refresh("id,x", "--snapshot", "--allow-purge", "--json").facts["deleted"] == 3


def test_a_change_log_is_replayed_in_order_and_its_column_is_remembered(refresh):
    log = "op,id,x insert,a,0 insert,b,5 update,b,1 insert,c,2 delete,c, delete,a,0 insert,a,0.5"
    assert (
        refresh(log, *FIRST, "--op", "op", "--labels", "-").out == "id,cluster,is_core\nb,0,true\na,0,true\n"
    )
    assert refresh("id,x d,9", "--json").facts["rows"] == 3
    assert refresh("op,id,x delete,d,9", "--json").facts["rows"] == 2


def test_a_file_of_ids_is_deleted(refresh, tmp_path):
    refresh("id,x 007,0 7,1 8,2", *FIRST)
    (tmp_path / "gone.txt").write_text("7\n99\n")
    facts = densetide("refresh", "--state", "state", "--delete", "gone.txt", "--json").facts
    assert (facts["deleted"], facts["unknown"]) == (1, 1)
    assert load("state").assignments().ids.tolist() == ["007", "8"]


def test_a_dry_run_leaves_the_state(refresh, tmp_path):
    assert refresh("id,x a,0", *FIRST, "--dry-run").code == 0
    assert not (tmp_path / "state").exists()
    refresh("id,x a,0", *FIRST)
    before = (tmp_path / "state").read_bytes()
    assert refresh("id,x b,1", "--dry-run", "--json").facts["born"] == 1
    assert (tmp_path / "state").read_bytes() == before


def test_without_ids_a_file_counts_once(refresh):
    refresh("x 0 1", *FIRST[2:])
    assert "Skipped in.csv" in refresh("x 0 1").err
    assert refresh("x 2", "--labels", "-").out.split()[1:] == ["0,0,true", "1,0,true", "2,0,true"]


def test_a_row_with_an_empty_coordinate_is_listed_but_not_clustered(refresh):
    assert "1 more with an empty coordinate" in refresh("id,x a,0 b, c,1 d,2", *FIRST).err
    assert refresh("id,x a,", "--labels", "-").out.split()[1:] == [
        "c,0,true",
        "d,0,true",
        "b,,false",
        "a,,false",
    ]
    facts = refresh("id,x b,3", "--json").facts
    assert (facts["rows"], facts["unclustered"]) == (3, 1)


def test_the_first_batch_fixes_the_scale_and_python_sees_it(refresh):
    refresh(
        "id,x,y,z", "--id", "id", "--columns", "x,y,z", "--eps", 0.2, "--min-samples", 2, "--scale", "minmax"
    )
    assert refresh("id,x,y,z 1,0,0,7 2,100,0.01,7 3,1000,1,7", "--json").facts["noise"] == 1
    assert refresh("id,x,y,z 4,1e6,0,7", "--json").facts["noise"] == 2
    assert load("state").predict([[150, 0, 7], [0, 0.5, 7]]).tolist() == [0, -1]


def test_a_window_expires_rows_and_a_far_future_time_does_not_empty_it(refresh):
    rows = " ".join(f"{day},{day},2020-01-{day:02}" for day in range(1, 31))
    assert refresh(f"id,x,t {rows}", *FIRST, "--time", "t", "--window", "20d", "--json").facts["rows"] == 20
    assert refresh("id,x,t 31,31,2020-01-31", "--json").facts["expired"] == 1
    assert "far future" in refresh("id,x,t 32,32,2202-02-01").err


@pytest.mark.parametrize(
    ("lines", "options", "message"),
    [
        ("id,x a,0 a,1", FIRST, "id 'a' is on two rows that differ: in.csv, line 2 and in.csv, line 3"),
        ("id,x a,0 a,", FIRST, "id 'a' is on two rows that differ"),
        ("id,y a,0", FIRST, "no column 'x'; the columns found are: 'id', 'y'"),
        (
            "a,b 1,2 ,3 120,4",
            ["--lat", "a", "--lon", "b", "--eps", "1km"],
            "in.csv, line 4: column 'a' is 120",
        ),
        ("a,b 1,2", ["--lat", "a", "--lon", "b", "--eps", 1], "needs a unit"),
        ("x 1", ["--eps", 1], "name the columns"),
        ("x 1", [*FIRST[2:], "--snapshot"], "need --id"),
        ("id,x a,0", [*FIRST, "--labels", "in.csv"], "also an input"),
        ("id,x a,0", [*FIRST, "--labels", "state"], "also an input or the state"),
        ("id,x a,0", [*FIRST, "--labels", "-", "--json"], "standard output"),
        ("id,x a,0", [*FIRST, "missing.csv"], "missing.csv"),
    ],
)
def test_an_error_is_one_message_and_writes_no_state(refresh, tmp_path, lines, options, message):
    result = refresh(lines, *options)
    assert (result.code, result.out, len(result.err.splitlines())) == (1, "", 1)
    assert message in result.err
    assert not (tmp_path / "state").exists()


def test_the_same_id_matches_across_csv_parquet_and_python(refresh):
    IncrementalDBSCAN(1, 2).fit(pd.DataFrame({"x": [0, 5]}), ids=["7", "x"]).save("state")
    pd.DataFrame({"id": [7], "x": [4.0]}).to_parquet("in.parquet")
    assert (
        densetide("refresh", "in.parquet", "--state", "state", "--id", "id", "--json").facts["corrected"] == 1
    )
    assert refresh("id,x 7,4", "--labels", "out.parquet", "--json").facts["unchanged"] == 1
    assert pd.read_parquet("out.parquet").to_dict("list") == {
        "id": ["x", "7"],
        "cluster": [0, 0],
        "is_core": [True, True],
    }


def test_states_merge_and_say_where_each_cluster_went(refresh, tmp_path):
    for name, lines in (("one", "id,x a,0 b,1"), ("two", "id,x c,3 d,4 e,20 f,21 g,"), ("three", "id,x h,2")):
        refresh(lines, *FIRST)
        (tmp_path / "state").rename(name)
    facts = densetide("merge", "one", "two", "three", "--state", "all", "--json").facts
    assert (facts["rows"], facts["unclustered"]) == (7, 1)
    assert facts["cluster_maps"] == {"two": {"0": 0, "1": 2}, "three": {}}
    assert "in both models" in densetide("merge", "one", "all", "--state", "clash").err
    assert "also an input" in densetide("merge", "one", "two", "--state", "one").err


def test_the_published_catalogues_work_as_snapshots(data, tmp_path):
    options = ["--id", "id", "--lat", "latitude", "--lon", "longitude", "--eps", "500m", "--min-samples", 10]
    for path in sorted((data / "quakes").glob("ncss_2026_asof_*")):
        result = densetide(
            "refresh",
            path,
            "--state",
            tmp_path / "state",
            "--snapshot",
            "--labels",
            tmp_path / "out.csv",
            *options,
        )
        assert result.code == 0, result.err
        events = pd.read_csv(path, encoding="latin-1").merge(pd.read_csv(tmp_path / "out.csv"), "outer", "id")
        assert_is_dbscan(
            events.cluster, events.is_core, np.array(events[["latitude", "longitude"]]), 0.5, 10, "haversine"
        )
    assert len(events) == 20_158


def test_a_refresh_imports_neither_scikit_learn_nor_pandas(refresh):
    refresh("id,x a,0 b,1", *FIRST)
    command = [
        sys.executable,
        "-X",
        "importtime",
        "-m",
        "densetide",
        "refresh",
        "in.csv",
        "--state",
        "state",
        "--labels",
        "-",
    ]
    imported = {
        line.split("|")[-1].strip()
        for line in subprocess.run(command, capture_output=True, text=True, check=True).stderr.splitlines()
    }
    assert "numba" in imported
    assert not imported & {"sklearn", "pandas"}


def test_the_demo_says_that_it_is_generated_and_can_run_twice(tmp_path):
    for _ in range(2):
        result = densetide("demo", "--out", tmp_path / "demo")
        assert result.code == 0, result.err
    assert all(word in result.err for word in ("generated", "took in", "split off", "was born"))
