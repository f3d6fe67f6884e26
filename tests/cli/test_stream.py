import json
import signal
import subprocess
from concurrent.futures import ThreadPoolExecutor

import numpy as np
import pandas as pd
import pytest
from commands import COMMAND, densetide, read_csv

from densetide import LeaDenStream, load
from densetide.datasets import drifting_shapes

MODEL = ["--columns", "x,y", "--eps", "0.3", "--min-weight", "10", "--half-life", "1000"]
KDD_LEFT_OUT = "protocol_type service flag land logged_in is_host_login is_guest_login label"


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def lines_of(X):
    return "".join(f"{x!r},{y!r}\n" for x, y in X.tolist())


def assert_learned_once(X):
    assert np.array_equal(load("state").leaders_.centre, LeaDenStream(0.3, 10, 1000).learn(X).leaders_.centre)


def test_a_file_that_grows_is_resumed_where_it_stopped(tmp_path):
    X = drifting_shapes(9000).X
    outputs = ["--state", "state", "--labels", "labels.csv", "--events", "events.jsonl", "--json"]
    for stop, learned in ((4000, 4000), (4000, 0), (9000, 5000)):
        (tmp_path / "in.csv").write_text("x,y\n" + lines_of(X[:stop]))
        assert densetide("stream", "in.csv", *MODEL * (stop == 4000), *outputs).facts["learned"] == learned
    assert_learned_once(X)
    assert [int(row["id"]) for row in read_csv(tmp_path / "labels.csv")] == list(range(9000))
    first = json.loads((tmp_path / "events.jsonl").read_text().splitlines()[0])
    assert (first["kind"], first["cluster"], first["row"]) == ("born", 0, 999)
    assert densetide("info", "state", "--json").facts["rows"] == 9000
    assert (
        "contradicts the state" in densetide("stream", "in.csv", "--state", "state", "--half-life", "5").err
    )
    assert "made by densetide stream" in densetide("refresh", "in.csv", "--state", "state").err


def test_valleys_and_labels_for_all_are_the_librarys_and_stay_with_the_state(tmp_path):
    random = np.random.default_rng(0)
    X = random.normal(0, 0.4, (1000, 2)) + random.integers(0, 2, (1000, 1)) * [1.7, 0]
    X[-1] = 50
    (tmp_path / "in.csv").write_text("x,y\n" + lines_of(X))
    plain = densetide("stream", "in.csv", *MODEL, "--state", "plain", "--json")
    densetide(
        "stream", "in.csv", *MODEL, "--valley", "0.3", "--label-all", "--state", "state", "--labels", "l.csv"
    )
    labels = [int(row["cluster"]) for row in read_csv(tmp_path / "l.csv")]
    assert (plain.facts["clusters"], set(labels)) == (1, {0, 1})
    assert labels == LeaDenStream(0.3, 10, 1000, valley=0.3, label_all=True).fit(X).labels_.tolist()
    assert (load("state").valley, load("state").label_all) == (0.3, True)
    refusal = densetide("stream", "in.csv", "--state", "plain", "--label-all").err
    assert "--label-all contradicts the state, which was made without --label-all" in " ".join(
        refusal.split()
    )


def test_labels_do_not_depend_on_how_a_file_was_saved(tmp_path):
    X = drifting_shapes(250_000).X
    (tmp_path / "plain.csv").write_text("x,y\n" + lines_of(X))
    (tmp_path / "windows.csv").write_text(("x,y\n" + lines_of(X)).strip(), newline="\r\n")
    pd.DataFrame(X, columns=["x", "y"]).to_parquet("table.parquet", row_group_size=33_333)
    assert (
        len({densetide("stream", name, *MODEL).out for name in ("plain.csv", "windows.csv", "table.parquet")})
        == 1
    )


def test_after_a_kill_no_row_is_learned_or_labelled_twice(tmp_path):
    X = drifting_shapes(400_000).X
    arguments = ["stream", "in.csv", *MODEL, "--state", "state", "--labels", "labels.csv"]
    (tmp_path / "in.csv").write_text("x,y\n" + lines_of(X))
    process = subprocess.Popen([*COMMAND, *arguments, "--checkpoint", "0"])
    while not (tmp_path / "state").exists():
        assert process.poll() is None
    process.kill()
    process.wait()
    assert 0 < densetide(*arguments, "--json").facts["learned"] < len(X)
    assert_learned_once(X)
    assert np.array_equal(pd.read_csv("labels.csv").id, np.arange(len(X)))


@pytest.mark.parametrize("sent", [signal.SIGINT, signal.SIGTERM])
@pytest.mark.parametrize("form", ["csv", "jsonl"])
def test_a_slow_pipe_is_answered_row_by_row_and_saved_on_a_signal(sent, form):
    command = [*COMMAND, "stream", "-", *MODEL, "--state", "state", "--labels", "-"]
    pipes = dict.fromkeys(("stdin", "stdout"), subprocess.PIPE)
    with subprocess.Popen(command, text=True, bufsize=1, **pipes) as process, ThreadPoolExecutor(1) as reader:
        try:
            process.stdin.write("x,y\n" * (form == "csv"))
            for row in range(12):
                process.stdin.write("1,1\n" if form == "csv" else '{"x": 1, "y": 1}\n')
                answer = [reader.submit(process.stdout.readline).result(300) for _ in range(1 + (row == 0))][
                    -1
                ]
                assert answer.split(",")[:2] == [str(row), "0" if row >= 10 else "-1"]
            process.send_signal(sent)
            assert process.wait(60) == 0
        finally:
            process.kill()
    assert_learned_once(np.ones((12, 2)))


def test_bad_rows_are_named_and_counted_and_the_stream_goes_on(tmp_path):
    (tmp_path / "in.csv").write_text("id,lat,lon\na,1,1\nb,oops,1\nc,120,1\nd,,1\ne,1,1,1,1\n=f,1,1\n")
    result = densetide(
        "stream", "in.csv", "--id", "id", "--lat", "lat", "--lon", "lon", "--eps", "1km", "--min-weight", 1.5
    )
    assert [line.split(",")[:2] for line in result.out.replace('"', "").split()[1:]] == [
        ["a", "0"],
        ["d", ""],
        ["'=f", "0"],
    ]
    assert all(f"in.csv, line {line}" in result.err for line in (3, 4, 6))
    assert "2 learned, 1 not clustered (an empty coordinate), 3 bad" in result.err


def test_a_mistyped_column_does_not_empty_the_labels_of_an_earlier_run(tmp_path):
    (tmp_path / "in.csv").write_text("a,b\n1,1\n")
    (tmp_path / "labels.csv").write_text("kept")
    assert densetide("stream", "in.csv", *MODEL, "--labels", "labels.csv").code == 1
    assert (tmp_path / "labels.csv").read_text() == "kept"


def test_all_of_kdd_on_its_continuous_columns(data):
    path = data / "kddcup99_10_percent.csv.gz"
    table = pd.read_csv(path)
    columns = table.columns.drop(KDD_LEFT_OUT.split())
    options = [
        "--columns",
        ",".join(columns),
        "--scale",
        "minmax",
        "--eps",
        0.5,
        "--min-weight",
        10,
        "--half-life",
        1000,
    ]
    facts = densetide("stream", path, *options, "--labels", "labels.parquet", "--json").facts
    assert (len(columns), facts["learned"], facts["bad"]) == (34, 494_021, 0)
    majority = pd.crosstab(pd.read_parquet("labels.parquet").cluster, table.label).max(axis=1)
    assert majority.sum() / len(table) > 0.95


def test_the_catalogue_on_its_real_timestamps_finds_the_loma_prieta_aftershocks(data):
    options = [
        "--lat",
        "latitude",
        "--lon",
        "longitude",
        "--time",
        "time",
        "--eps",
        "3km",
        "--min-weight",
        10,
        "--half-life",
        "30d",
    ]
    for year in range(1987, 1990):
        assert (
            densetide(
                "stream", data / "quakes" / "ncss" / f"{year}.csv.gz", *options, "--state", "state"
            ).code
            == 0
        )
    model = load("state")
    assert model.predict([[37.04, -121.88]])[0] == model.clusters_.id[model.clusters_.weight.argmax()]
