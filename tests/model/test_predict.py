"""``predict``, as a command and as a function."""

import numpy as np
import pytest
from commands import densetide as command
from commands import densetide_process
from reference import distances

import densetide

TABLE = "id,x,y,w,t,op\n" + "".join(f"{at},{at // 3 * 10},0,1,{at},I\n" for at in range(6))


@pytest.fixture
def state(tmp_path, monkeypatch):
    """Cluster 0 is at (0, 0), and cluster 1 at (10, 0)."""
    monkeypatch.chdir(tmp_path)
    (tmp_path / "table.csv").write_text(TABLE)
    options = {"id": "id", "columns": "x,y", "weight": "w", "time": "t", "op": "op"}
    densetide.refresh("table.csv", "state", eps=1, min_samples=3, **options)
    before = (tmp_path / "state").read_bytes()
    yield tmp_path / "state"
    assert (tmp_path / "state").read_bytes() == before


def written(state, name, text):
    state.with_name(name).write_text(text)
    return name


def test_a_model_from_an_array_is_told_the_columns(tmp_path):
    random = np.random.default_rng(0)
    X, queries = random.integers(0, 40, (500, 2)), random.integers(0, 80, (400, 2)) / 2
    model = densetide.IncrementalDBSCAN(2, 5).fit(X)
    model.save(tmp_path / "state")
    np.savetxt(tmp_path / "new.csv", queries, delimiter=",", header="a,b", comments="")
    cores = sorted(model.core_sample_indices_, key=lambda row: tuple(X[row]))
    table = distances(queries, X[cores])
    expected = np.where(table.min(axis=1) <= 2, model.labels_[cores][table.argmin(axis=1)], -1)
    result = densetide.predict(tmp_path / "state", tmp_path / "new.csv", columns=["a", "b"])
    assert result.labels.to_pydict() == {"id": list(range(400)), "cluster": expected.tolist()}
    assert result == {"rows": 400, "noise": (expected < 0).sum(), "unclustered": 0, "outputs": []}
    with pytest.raises(ValueError, match="name the columns"):
        densetide.predict(tmp_path / "state", tmp_path / "new.csv")
    with pytest.raises(ValueError, match="1 columns, but the model has 2"):
        densetide.predict(tmp_path / "state", tmp_path / "new.csv", columns="a")


def test_every_kind_of_model_settles_ties_by_coordinates(home):
    random = np.random.default_rng(1)
    X, queries = random.integers(0, 40, (500, 2)).astype(float), random.integers(0, 80, (2000, 2)) / 2
    home.refresh(dict(enumerate(map(tuple, X.tolist()))), id="id", columns="x,y", eps=2, min_samples=5)
    np.savetxt(home.folder / "new.csv", queries, delimiter=",", header="x,y", comments="")
    before = home.stored()
    cores = np.array(sorted((*X[id], cluster) for id, (cluster, is_core) in home.labels().items() if is_core))
    table = distances(queries, cores[:, :2])
    expected = np.where(table.min(axis=1) <= 2, cores[table.argmin(axis=1), 2], -1)
    assert (
        home.run("predict", inputs=home.folder / "new.csv").labels["cluster"].to_pylist() == expected.tolist()
    )
    assert home.stored() == before


@pytest.mark.parametrize(
    ("name", "text", "options", "lines"),
    [
        ("a.csv", "y,id,x\n0,p,10\n0,q,\n0,p,5\n", [], ["p,1", "q,", "p,-1"]),
        ("a.csv", "x,y\n,0\n1,0\n", [], ["0,", "1,0"]),
        ("a.csv", "key;x;y\n7;9,5;0\n", ["--id", "key", "--decimal", "comma"], ["7,1"]),
        ("a.jsonl", '{"x": 10, "y": 1}\n', [], ["0,1"]),
        ("a.csv", "id,x,y\n", [], []),
        ("a.csv", "id,x,y\n4,,\n", [], ["4,"]),
    ],
)
def test_only_the_coordinates_are_needed(state, name, text, options, lines):
    result = command("predict", state, written(state, name, text), *options)
    assert result.out.replace('"', "").splitlines() == ["id,cluster", *lines], result.err


def test_rows_are_numbered_through_files_and_pipes(state):
    result = densetide_process(
        "predict", state, written(state, "a.csv", "x,y\n0,0\n"), "-", input="x,y\n10,0\n"
    )
    assert result.out.splitlines() == ["id,cluster", "0,0", "1,1"], result.err


def test_json_is_the_summary(state):
    rows = written(state, "a.csv", "x,y\n0,0\n5,5\n,1\n")
    facts = {"rows": 3, "noise": 1, "unclustered": 1}
    assert command("predict", state, rows, "--json").facts == facts | {"outputs": []}
    assert command("predict", state, rows, "--json", "--labels", "o.csv").facts == facts | {
        "outputs": ["o.csv"]
    }
    assert state.with_name("o.csv").read_text().splitlines() == ["id,cluster", "0,0", "1,-1", "2,"]


@pytest.mark.parametrize(
    ("text", "options", "message"),
    [
        ("x,y\n0,0\nfar,0\n", [], "a.csv, line 3"),
        ("x,y\n,0\n0,0\n0,1e200\n", [], "a.csv, line 4, column 'y'"),
        ("x,z\n0,0\n", [], "no column 'y';"),
        ("x,y\n0,0\n", ["--id", "id"], "no column 'id'"),
        ("x,y\n0,0\n", ["table.csv"], "table.csv has the id column 'id', but a.csv has not"),
        ("x,z\n0,0\n", ["--columns", "x,z"], "contradicts the state"),
        ("x,y\n0,0\n", ["--labels", "a.csv"], "also an input"),
        ("x,y\n0,0\n", ["--labels", "-", "--json"], "--json uses standard output"),
    ],
)
def test_bad_input_is_named(state, text, options, message):
    result = command("predict", state, written(state, "a.csv", text), *options)
    assert (result.code, result.out, message in result.err) == (1, "", True), result.err


def test_a_place_that_is_not_on_earth_is_named_by_its_line(state):
    densetide.IncrementalDBSCAN("1km", 1, "haversine").fit([[50, 8]]).save("places")
    rows = written(state, "a.csv", "e,n\n8,\n8,50\n8,120\n")
    assert (
        "a.csv, line 4: column 'n' is 120"
        in command("predict", "places", rows, "--lat", "n", "--lon", "e").err
    )


def test_a_stream_adds_the_score(state):
    options = ["--id", "id", "--columns", "x,y", "--eps", 1, "--min-weight", 2]
    assert command("stream", "table.csv", "--state", "stream", *options).code == 0
    before = state.with_name("stream").read_bytes()
    labels = densetide.predict("stream", written(state, "a.csv", "id,x,y\n7,10,0\n8,,0\n9,4,0\n")).labels
    near, far = densetide.load("stream").score_samples([[10, 0], [4, 0]])
    assert labels.to_pydict() == {"id": [7, 8, 9], "cluster": [1, None, -1], "score": [near, None, far]}
    assert far < -1 < near
    assert state.with_name("stream").read_bytes() == before
