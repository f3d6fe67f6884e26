import gzip
import json
import os
import sys

import pyarrow as pa
import pytest

from densetide.io import Dialect, Layout, follow_rows, rows_from_messages, write_table

X = Layout(("x",), "id")


def drain(path, resume=None):
    blocks = list(follow_rows(str(path), X, resume=json.loads(json.dumps(resume))))
    rows = [pair for b in blocks for pair in zip(b.numbers.tolist(), b.rows.coordinates[:, 0], strict=True)]
    problems = [problem for block in blocks for problem in block.problems]
    return rows, problems, blocks[-1].position if blocks else resume


@pytest.fixture
def path(tmp_path, monkeypatch):
    monkeypatch.setattr("densetide.io.source.IDLE_SECONDS", 0.01)
    return tmp_path / "a.csv"


def test_bad_rows_are_named_and_left_out(path):
    path.write_text(f'id,x\n1,1\n2,x\n3\n4,"4\n5,5\n{"6" * 5_000_000}\n,7\n8,8\n')
    rows, problems, _ = drain(path)
    assert rows == [(0, 1), (4, 5), (7, 8)]
    assert [problem.split("line ")[1][0] for problem in problems] == list("34578")
    for block in follow_rows(str(path), X):
        assert drain(path, block.position)[0][-1:] in ([(7, 8)], [])


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet"])
def test_every_position_resumes_just_after_its_block(tmp_path, monkeypatch, name):
    monkeypatch.setattr("densetide.io.source.PIECE_BYTES", 64)
    monkeypatch.setattr("densetide.io.source.IDLE_SECONDS", 0)
    monkeypatch.setattr("densetide.io.tables._CELLS_PER_CHUNK", 40)
    write_table(
        pa.table({"id": [f"a\n{i}" for i in range(40)], "x": range(40)}), file := str(tmp_path / name)
    )
    done = 0
    blocks = list(follow_rows(file, X))
    assert len(blocks) > 3
    for block in blocks:
        done += len(block.rows)
        assert drain(file, block.position)[0] == [(i, i) for i in range(done, 40)]


@pytest.mark.parametrize(
    ("first", "added", "expected"),
    [
        ("1,1\n", "2,2\n", [(1, 2)]),
        ("1,1", "", []),
        ("1,1", "\n2,2\n", [(1, 2)]),
        ("1,1", "5\n2,2\n", [(0, 15), (1, 2)]),
        ("1", ",1\n", [(0, 1)]),
        ("", "1,1\n", [(0, 1)]),
    ],
)
def test_a_file_that_has_grown(path, first, added, expected):
    path.write_text("id,x\n" + first)
    position = drain(path, drain(path)[2])[2]
    path.write_text("id,x\n" + first + added)
    assert drain(path, position)[:2] == (expected, [])


def test_another_file_at_the_same_path_starts_from_its_top(path):
    start = "id,x\n" + "1,1\n" * 20_000
    path.write_text(start + "2,2\n")
    position = drain(path)[2]
    for text in (start + "3,3\n4,4\n", "id,x\n9,9\n", start):
        path.write_text(text)
        assert len(drain(path, position)[0]) == text.count("\n") - 1


def test_rows_before_a_cut_in_gzip_still_arrive(path):
    path.write_bytes(gzip.compress(b"id,x\n1,1\n")[:-4])
    blocks = follow_rows(str(path), X)
    assert len(next(blocks).rows) == 1
    with pytest.raises(ValueError, match="cut short"):
        list(blocks)


@pytest.mark.parametrize("lines", [b"id,x\n1,5\n", b'{"id":1,"x":5}\n', b'id,x\n0,"oops\n1,5\n'])
def test_a_pipe_gives_rows_and_idle_blocks_while_it_is_open(path, monkeypatch, lines):
    reading, writing = os.pipe()
    with os.fdopen(reading) as stdin, os.fdopen(writing, "wb", buffering=0) as pipe:
        monkeypatch.setattr(sys, "stdin", stdin)
        blocks = follow_rows("-", X, resume={"rows": 99})
        assert len(next(blocks).rows) == 0
        pipe.write(lines)
        block = next(block for block in blocks if len(block.rows))
        assert (block.rows.ids.tolist(), block.rows.coordinates.tolist()) == ([1], [[5]])
        assert len(next(blocks).rows) == 0
        pipe.close()
        assert not any(len(block.rows) for block in blocks)


def test_an_open_question_at_the_start_ends_the_stream(path):
    path.write_text("id;x\n1;1,234\n")
    with pytest.raises(ValueError, match="--decimal"):
        drain(path)


def test_messages():
    messages = [b'{"id":1,"x":2}', b"\xff", b'{"id":2,"x":"a"}', b"[" * 9999, b'{\n"id":3,"x":null}']
    block = rows_from_messages(messages, X, Dialect(), "offset {}".format)
    assert (block.rows.ids.tolist(), block.numbers.tolist()) == ([1, 3], [0, 4])
    assert [problem[:8] for problem in block.problems] == ["offset 1", "offset 2", "offset 3"]
    assert len(rows_from_messages([], X, Dialect(), str).rows) == 0


@pytest.mark.parametrize("times", [(1, "2024-01-31"), ("2024-01-31", 1)])
def test_times_keep_their_kind_from_block_to_block(path, times):
    path, layout, position, blocks = path.with_suffix(".jsonl"), Layout(("x",), time="t"), None, []
    for time in (*times, times[0]):
        with path.open("a") as file:
            file.write(json.dumps({"x": 1, "t": time}) + "\n")
        blocks += follow_rows(str(path), layout, resume=position)
        position = blocks[-1].position
    assert [number for block in blocks for number in block.numbers] == [0, 2]
