"""Whatever happens to a stream's files between runs, each row is learned and labelled once."""

import gzip
import os
import re
import shutil
import subprocess
import time
from pathlib import Path

import numpy as np
import pandas as pd
import pytest
from commands import COMMAND, densetide

from densetide import LeaDenStream, load
from densetide.core.state import load_state, save_state
from densetide.datasets import drifting_shapes
from densetide.io import Layout, follow_rows
from densetide.io.tables import fingerprint

MODEL = ["--columns", "x,y", "--eps", "0.3", "--min-weight", "10", "--half-life", "1000"]
X = drifting_shapes(20_000).X.round(5)
INPUTS = ["in.csv", "in.jsonl", "in.csv.gz", "in.parquet", "in.xlsx"]
OUTPUTS = ["out.csv", "out.csv.gz", "out.jsonl", "out.parquet"]


@pytest.fixture(autouse=True)
def in_tmp_path(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr("densetide.io.source.IDLE_SECONDS", 0)


def write(name, rows):
    Path(name).parent.mkdir(exist_ok=True)
    table = pd.DataFrame(rows, columns=["x", "y"])
    if name.endswith(".jsonl"):
        table.to_json(name, orient="records", lines=True)
    else:
        writers = {".parquet": table.to_parquet, ".xlsx": table.to_excel}
        writers.get(Path(name).suffix, table.to_csv)(name, index=False)


def read(name):
    if name.endswith(".jsonl"):
        return pd.read_json(name, lines=True)
    return pd.read_parquet(name) if name.endswith(".parquet") else pd.read_csv(name)


def stream(name, *options, state="state"):
    return densetide("stream", name, *MODEL, "--state", state, "--json", *options)


def learned(name, *options, state="state"):
    return stream(name, *options, state=state).facts["learned"]


def assert_model_is_of(rows):
    assert densetide("info", "state", "--json").facts["rows"] == len(rows)
    assert np.array_equal(
        load("state").leaders_.centre, LeaDenStream(0.3, 10, 1000).learn(rows).leaders_.centre
    )


def refusal(name, *options, state="state"):
    """The message of a run that fails and changes no file."""

    def contents():
        return {
            path: path.read_bytes() for path in Path().rglob("*") if path.is_file() and path.suffix != ".lock"
        }

    before, result = contents(), stream(name, *options, state=state)
    assert result.code == 1
    assert contents() == before
    return result.err


def way_forward(message):
    return re.search(r"--resume-after \d+", message)[0].split()


@pytest.mark.parametrize("out", OUTPUTS)
def test_outputs_go_on_when_moved_copied_or_renamed(out):
    def run(folder, labels, stop):
        write(f"{folder}/in.csv", X[:stop])
        outputs = ["--labels", f"{folder}/{labels}", "--events", f"{folder}/events-{out}"]
        assert learned(f"{folder}/in.csv", *outputs, state=f"{folder}/state") == 1000
        assert read(f"{folder}/{labels}").id.tolist() == list(range(stop))
        assert read(f"{folder}/events-{out}").row[0] == 999

    run("a", out, 1000)
    Path("a").rename("b")
    run("b", out, 2000)
    shutil.copytree("b", "c")
    run("c", out, 3000)
    Path("c", out).rename(f"c/renamed-{out}")
    run("c", f"renamed-{out}", 4000)
    assert len(read(f"b/{out}")) == 2000


@pytest.mark.parametrize("out", OUTPUTS)
def test_switching_labels_and_back_goes_on_in_each(out):
    for stop, labels in ((100, out), (200, f"other-{out}"), (300, out)):
        write("in.csv", X[:stop])
        stream("in.csv", "--labels", labels)
    assert read(out).id.tolist() == [*range(100), *range(200, 300)]
    assert read(f"other-{out}").id.tolist() == list(range(100, 200))


@pytest.mark.parametrize("option", ["--labels", "--events"])
@pytest.mark.parametrize("out", OUTPUTS)
def test_a_file_that_this_state_did_not_write_is_refused(out, option):
    write("in.csv", X[:1000])
    write("other.csv", X[10_000:11_500])
    assert stream("in.csv", option, out).facts["new_model"]
    assert "no state stat " in refusal("in.csv", option, out, state="stat")
    stream("other.csv", option, f"own-{out}", state="other")
    assert "did not write" in refusal("other.csv", option, out, state="other")
    assert not stream("in.csv", option, out).facts["new_model"]
    assert not densetide("stream", "other.csv", *MODEL, option, out, "--json").facts["new_model"]
    assert len(read(out)) == len(read(f"own-{out}"))


@pytest.mark.parametrize("out", OUTPUTS)
def test_an_older_state_cuts_back_only_labels_that_it_will_write_again(out):
    write("in.csv", X[:100])
    stream("in.csv", "--labels", out)
    shutil.copy("state", "older")
    write("in.csv", X[:200])
    write("next.csv", X[200:400])
    stream("in.csv", "--labels", out)
    assert "newer copy" in refusal("next.csv", "--labels", out, state="older")
    assert learned("in.csv", "--labels", out, state="older") == 100
    assert read(out).id.tolist() == list(range(200))


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_first_run_killed_before_its_first_checkpoint_can_be_run_again(out):
    write("in.csv", X[:2000])
    Path("a").mkdir()
    written = Path("a", out if out == "out.csv" else f".{out}.spool")
    command = [
        *COMMAND,
        "stream",
        *MODEL,
        "--state",
        "a/state",
        "--labels",
        f"a/{out}",
        "--checkpoint",
        "1e9",
    ]
    with subprocess.Popen(command, stdin=subprocess.PIPE) as process:
        process.stdin.write(Path("in.csv").read_bytes())
        process.stdin.flush()
        while not (written.exists() and written.stat().st_size > 5000):
            assert process.poll() is None
            time.sleep(0.02)
        process.kill()
    Path("a").rename("b")
    refusal("in.csv", "--labels", f"b/{out}", state="b/mistyped")
    assert learned("in.csv", "--labels", f"b/{out}", state="b/state") == 2000
    assert read(f"b/{out}").id.tolist() == list(range(2000))


@pytest.mark.parametrize("name", INPUTS)
def test_a_file_is_known_by_its_rows_under_any_name(name):
    write(name, X[:100])
    assert learned(name) == 100
    Path(name).rename(f"renamed-{name}")
    assert learned(f"renamed-{name}") == 0
    write(f"grown-{name}", X[:150])
    assert learned(f"grown-{name}") == 50
    write(name, X[150:300])
    assert learned(name) == 150
    write(name, X[300:320])
    assert learned(name) == 20
    write(name, X[150:300])
    assert learned(name) == 0
    write("converted.tsv", X[150:300])
    assert learned("converted.tsv") == 0
    assert_model_is_of(X[:320])


def test_files_of_few_distinct_rows_are_not_taken_for_each_other():
    random = np.random.default_rng(0)
    for night in range(12):
        write("in.csv", random.integers(0, 4, (5000 if night % 2 else 40, 2)))
        assert learned("in.csv") == (5000 if night % 2 else 40)


@pytest.mark.parametrize("name", INPUTS)
def test_an_edited_file_is_refused_and_the_way_forward_works(name):
    write(name, X[:200])
    stream(name)
    edited = X[:300].copy()
    edited[100, 0] += 1
    write(name, edited)
    assert learned(name, *way_forward(refusal(name))) == 100
    write(name, np.vstack([edited, X[300:310]]))
    assert learned(name) == 10
    assert_model_is_of(X[:310])


@pytest.mark.parametrize("size", [3, 40, 15_000])
@pytest.mark.parametrize("name", ["in.csv", "fixed.csv"])
@pytest.mark.parametrize("edit", ["fix", "delete", "insert"])
def test_a_bad_row_that_is_mended_never_repeats_the_rest(size, name, edit):
    lines = [f"{x},{y}\n" for x, y in X[: size + 5]]

    def text(middle, stop):
        return "".join(["x,y\n", *lines[: size // 2], middle, *lines[size // 2 : stop]])

    Path("in.csv").write_text(text("oops,1\n", size))
    assert stream("in.csv").facts["bad"] == 1
    Path(name).write_text(text({"fix": "1234,1\n", "delete": "", "insert": "1,1\n2,2\n"}[edit], size + 5))
    assert learned(name, *way_forward(refusal(name))) == 5
    assert_model_is_of(X[: size + 5])


@pytest.mark.parametrize("rows", [X[900:1500], X[:1500], X[600:700]], ids=["trimmed", "joined", "older"])
def test_rows_read_before_are_noticed_in_any_part_of_a_file(rows):
    write("first.csv", X[:600])
    write("in.csv", X[600:1000])
    assert learned("first.csv") + learned("in.csv") == 1000
    write("in.csv", rows)
    new = 0 if len(rows) == 100 else 500
    assert learned("in.csv", *way_forward(refusal("in.csv"))) == new
    assert_model_is_of(X[: 1000 + new])


def test_a_folder_may_gain_lose_and_rewrite_files():
    def part(name, start, stop):
        write(f"table/{name}.parquet", X[start:stop])

    part("b", 0, 100)
    part("c", 100, 200)
    assert learned("table") == 200
    part("a", 200, 300)
    assert learned("table") == 100
    Path("table/b.parquet").unlink()
    part("c", 100, 200)
    part("d", 300, 400)
    assert learned("table") == 100
    part("d", 300, 450)
    Path("table").rename("moved")
    assert learned("moved") == 50
    Path("moved").rename("table")
    Path("table/a.parquet").unlink()
    part("c", 100, 300)
    assert learned("table", *way_forward(refusal("table"))) == 0
    assert learned("table") == 0
    assert_model_is_of(X[:450])


def test_equal_files_in_one_folder_all_count():
    for count in (2, 3):
        for number in range(count):
            write(f"table/{number}.parquet", X[:10])
        stream("table")
    assert_model_is_of(np.tile(X[:10], (3, 1)))


def as_version_0_1(name, position):
    """Rewrite the state's notes as that version kept them."""
    state = load_state("state")
    notes = state.facts["notes"]
    if "files" in notes:
        marks = {mark["name"]: mark for mark in notes.pop("marks")}
        keys = ("path", "rows") if "rows" in marks["labels"] else ("path", "bytes", "check")
        notes["outputs"] = {"labels": {key: marks["labels"][key] for key in keys}}
        notes["positions"] = {str(Path(name).resolve()): position}
        del notes["files"]
        save_state(state, "state")


def text_position(name):
    *_, block = follow_rows(name, Layout(("x", "y")))
    return {key: value for key, value in block.position.items() if key not in ("size", "checksum")}


@pytest.mark.parametrize("out", ["out.csv", "out.parquet"])
def test_a_state_of_version_0_1_goes_on_after_a_move(out, monkeypatch):
    write("a/in.csv", X[:100])
    monkeypatch.chdir("a")
    stream("in.csv", "--labels", out)
    as_version_0_1("in.csv", text_position("in.csv"))
    monkeypatch.chdir("..")
    monkeypatch.chdir(Path("a").rename("b"))
    for stop in (150, 200):
        write("in.csv", X[:stop])
        assert learned("in.csv", "--labels", out) == 50
    assert read(out).id.tolist() == list(range(200))
    assert_model_is_of(X[:200])


def test_a_state_of_version_0_1_tells_an_edit_from_a_new_file():
    write("in.csv", X[:100])
    stream("in.csv", "--labels", "out.csv")
    as_version_0_1("in.csv", text_position("in.csv"))
    write("in.csv", np.vstack([[1, 1], X[1:150]]))
    assert way_forward(refusal("in.csv")) == ["--resume-after", "100"]
    write("in.csv", X[100:300])
    assert learned("in.csv") == 200


@pytest.mark.parametrize("count", [9, 12])
def test_a_folder_that_version_0_1_read_in_text_order_goes_on(count):
    for number in range(count):
        write(f"table/part.{number}.parquet", X[10 * number : 10 * number + 10])
    stream("table", "--labels", "out.csv")
    head = ""
    for file in sorted(Path("table").iterdir()):
        head = fingerprint(file, head)
    as_version_0_1("table", {"head": head, "done": 10, "rows": 10 * count, "habits": {}})
    for number in range(count, 14):
        write(f"table/part.{number}.parquet", X[10 * number : 10 * number + 10])
    assert (learned("table"), learned("table")) == (140 - 10 * count, 0)


LINES = {
    "in.csv": 'id,x,y\na,1,2\n"b\nb",1,3\né,1,1234.5\r\nd,2,2\n',
    "in.jsonl": '{"id":"a","x":1,"y":2}\n{"id":"é","x":1,"y":1234.5}\n',
}


@pytest.mark.parametrize(("name", "encoding"), [*((name, "utf-8") for name in LINES), ("in.csv", "utf-16")])
def test_a_file_that_is_read_after_every_byte_gives_each_row_once_and_whole(name, encoding):
    data, options = LINES[name].encode(encoding), ["--id", "id", "--encoding", encoding]
    for stop in range(len(data) + 1):
        Path(name).write_bytes(data[:stop])
        result = stream(name, *options, "--labels", "out.csv")
        assert result.code == 0, (data[:stop], result.err)
    stream(name, *options, "--labels", "whole.csv", state="whole")
    assert read("out.csv").id.tolist() == read("whole.csv").id.tolist()
    assert np.array_equal(load("state").leaders_.centre, load("whole").leaders_.centre)
    assert densetide("info", "state", "--json").facts["rows"] == len(read("whole.csv"))


@pytest.mark.parametrize("out", OUTPUTS)
def test_a_half_written_row_leaves_no_trace_once_it_is_whole(out):
    write("in.csv", X[:2500])
    whole = Path("in.csv").read_text() + "1,1234.5\n2,2\n"
    Path("in.csv").write_text(whole[: whole.index("34.5\n2,2")])
    assert learned("in.csv", "--labels", out, "--events", "events.csv") == 2501
    assert_model_is_of(np.vstack([X[:2500], [1, 12]]))
    assert learned("in.csv", "--labels", out) == 0
    Path(out).rename(f"renamed-{out}")
    Path("in.csv").unlink()
    Path("rotated.csv").write_text(whole)
    assert learned("rotated.csv", "--labels", f"renamed-{out}", "--events", "events.csv") == 2
    stream("rotated.csv", "--labels", out, "--events", "whole.csv", state="whole")
    assert_model_is_of(np.vstack([X[:2500], [1, 1234.5], [2, 2]]))
    assert read(f"renamed-{out}").equals(read(out))
    assert read("events.csv").equals(read("whole.csv"))


def test_standard_output_gets_only_the_row_that_grew_again():
    for text, ids in (("1,1\n2,2\n3,3", [0, 1, 2]), ("1,1\n2,2\n3,34\n4,4\n", [2, 3])):
        Path("in.csv").write_text("x,y\n" + text)
        out = densetide("stream", "in.csv", *MODEL, "--state", "state", "--labels", "-").out
        assert [int(line.split(",")[0]) for line in out.split()[1:]] == ids


def test_a_finished_file_needs_no_last_newline():
    write("ended.csv", X[:1500])
    Path("in.csv").write_text(Path("ended.csv").read_text().strip())
    stream("ended.csv", "--labels", "ended-labels.csv", state="ended")
    stream("in.csv", "--labels", "out.csv")
    assert read("out.csv").equals(read("ended-labels.csv"))
    write("in.csv", X[1500:1600])
    assert learned("in.csv") == 100
    assert_model_is_of(X[:1600])


def test_a_row_that_grew_after_another_input_was_learned_is_refused():
    Path("in.csv").write_text("x,y\n1,1\n1,12")
    write("other.csv", X[:10])
    assert learned("in.csv") + learned("other.csv") == 12
    Path("in.csv").write_text("x,y\n1,1\n1,1234\n5,5\n")
    assert learned("in.csv", *way_forward(refusal("in.csv"))) == 1


def test_a_gzip_file_that_is_still_being_written():
    write("plain.csv", X[:3000])
    data = gzip.compress(Path("plain.csv").read_bytes())
    for stop in (len(data) // 3, len(data) // 2, len(data) // 2):
        Path("in.csv.gz").write_bytes(data[:stop])
        assert "still being written" in stream("in.csv.gz", "--labels", "out.csv").err
    Path("in.csv.gz").write_bytes(data)
    assert 0 < learned("in.csv.gz", "--labels", "out.csv") < 2000
    assert read("out.csv").id.tolist() == list(range(3000))
    assert_model_is_of(X[:3000])


@pytest.mark.parametrize(("good", "bad"), [(0, 1), (0, 5), (0, 3000), (50, 50), (500, 200), (500, 200_000)])
def test_a_stream_of_bad_rows_stops_and_the_right_option_then_reads_them(good, bad):
    lines = [f"{'é' * (row >= good)}{row},1,1\n" for row in range(good + bad)]
    Path("in.csv").write_text("id,x,y\n" + "".join(lines), "cp1252")
    options = ["--id", "id", "--labels", "out.csv"]
    for _ in range(2):
        result = stream("in.csv", *options)
        assert result.code == 1
        assert f"starting with in.csv, line {good + 2}," in result.err
        assert len(result.err.splitlines()) < 30
        assert "200,000" not in result.err
    assert Path("state").exists() == Path("out.csv").exists() == bool(good)
    assert learned("in.csv", *options, "--encoding", "cp1252") == bad
    assert len(read("out.csv")) == good + bad


def test_rows_that_the_metric_refuses_stop_a_stream_too():
    Path("in.csv").write_text("a,b\n" + "120,10\n" * 50)
    options = ["stream", "in.csv", "--eps", "1km", "--min-weight", 2, "--state", "state", "--json"]
    assert densetide(*options, "--lat", "a", "--lon", "b").code == 1
    assert densetide(*options, "--lat", "b", "--lon", "a").facts["learned"] == 50


def test_an_endless_pipe_of_bad_rows_stops(monkeypatch):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr("sys.stdin", stdin)
        pipe.write(b"x,y\n" + b"a,b\n" * 200)
        assert "all 200 rows are bad" in stream("-", "--idle-exit", 20).err


def test_scattered_bad_rows_are_counted_but_not_all_listed():
    Path("in.csv").write_text("x,y\n" + "1,1\noops,1\n" * 3000)
    result = stream("in.csv")
    assert (result.facts["learned"], result.facts["bad"]) == (3000, 3000)
    assert len(result.err.splitlines()) < 30
    for added, options in ((1, []), (2000, ["--max-bad-rows", 2000])):
        with Path("in.csv").open("a") as file:
            file.write("oops,2\n" * added)
        assert stream("in.csv", *options).facts["bad"] == added
    assert stream("in.csv").facts["bad"] == 0


@pytest.mark.parametrize(
    ("data", "named"),
    [
        (b"SQLite format 3\0" + bytes(52) + b"GPKG", "a GeoPackage"),
        (b"SQLite format 3\0" + bytes(99), "a SQLite database"),
        (b"\x93NUMPY\1\0v\0{'descr': '<f8'}\n", ".npy"),
        (b"\xd0\xcf\x11\xe0\xa1\xb1\x1a\xe1", ".xls"),
        (b"ARROW1\0\0", "Feather"),
        (b"\0\0\x27\x0a" + bytes(96), "a shapefile"),
        (b"BZh91AY&SY\x81", "bzip2"),
        (b"\xfd7zXZ\0", "xz"),
        (b"\x28\xb5\x2f\xfd", "zstd"),
    ],
)
@pytest.mark.parametrize("command", ["stream", "refresh"])
def test_a_format_that_is_not_read_is_named(data, named, command):
    Path("input").write_bytes(data)
    result = densetide(command, "input", "--columns", "x,y", "--eps", 1, "--state", "state")
    assert result.code == 1
    assert named in result.err
    assert "--encoding" not in result.err
