import gzip
import json
import os
import subprocess
import sys

import pyarrow as pa
import pytest
from pyarrow import parquet

from densetide.io import Layout, TableAppender, check_outputs, encode_json_lines, read_rows, write_table

NAMES = ["a.csv", "a.tsv", "a.csv.gz", "a.jsonl", "a.parquet"]
EVENTS = pa.table({"id": [-1, 2, 3], "others": [[1, 2], [], None], "score": [0.5, None, float("nan")]})


def ids_in(path):
    return read_rows([str(path)], Layout((), "id")).ids.tolist()


@pytest.mark.parametrize("name", NAMES)
def test_ids_read_back_the_same(tmp_path, name):
    ids = [
        "=1+1",
        "'=1",
        "'a",
        "-5",
        "'-5",
        "-a",
        "@x",
        "+1",
        'a,"b"',
        "a\nb",
        "\tx",
        "é\\",
        "007",
        "NA",
        "#1",
    ]
    write_table(pa.table({"id": ids, "cluster": [None] * len(ids)}), str(tmp_path / name))
    assert ids_in(tmp_path / name) == ids


def test_csv_is_plain_and_safe_in_a_spreadsheet(capsysbinary):
    write_table(pa.table({"id": ["=1+1", "-5"], "cluster": [None, -1], "is_core": [False, True]}), "-")
    assert capsysbinary.readouterr().out == b"id,cluster,is_core\n'=1+1,,false\n-5,-1,true\n"


def test_lists_and_nulls_in_each_format(tmp_path):
    write_table(EVENTS, str(tmp_path / "a.csv.gz"))
    assert gzip.decompress((tmp_path / "a.csv.gz").read_bytes()) == b"id,others,score\n-1,1 2,0.5\n2,,\n3,,\n"
    write_table(EVENTS, str(tmp_path / "a.parquet"))
    assert parquet.read_table(tmp_path / "a.parquet")["others"].to_pylist() == [[1, 2], [], None]
    assert [json.loads(line) for line in encode_json_lines(EVENTS.slice(1)).splitlines()] == [
        {"id": 2, "others": [], "score": None},
        {"id": 3, "others": None, "score": None},
    ]


def test_harmful_outputs_are_refused(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)
    (tmp_path / "folder").mkdir()
    (tmp_path / "in.csv").touch()
    (tmp_path / "soft.csv").symlink_to("in.csv")
    os.link("in.csv", "hard.csv")
    inputs = ["in.csv", "folder", "state.csv", "-", None]
    check_outputs(["a.csv", "a.html", "-", None, os.devnull], inputs)
    for outputs, message in [
        (["a.doc"], "end the name in"),
        (["a.csv", "./a.csv"], "two outputs"),
        (["-", "-"], "two outputs"),
        (["soft.csv"], "also an input"),
        (["hard.csv"], "also an input"),
        (["state.csv"], "also an input"),
        (["folder/new/a.csv"], "inside the input folder"),
    ]:
        with pytest.raises(ValueError, match=message):
            check_outputs(outputs, inputs)


KILLED = """
import json, os, sys, pyarrow as pa
from densetide.io import TableAppender
from densetide.core.table import to_arrow_array
import numpy as np
table = pa.Table.from_arrays([to_arrow_array(np.arange(3))], ["id"])
out = TableAppender(sys.argv[1], table.schema)
out.write(table[:2])
print(json.dumps(out.checkpoint()), flush=True)
out.write(table[2:])
os._exit(9)
"""


@pytest.mark.parametrize("name", NAMES[2:])
def test_after_a_kill_no_row_is_lost_or_repeated(tmp_path, name):
    path, table = str(tmp_path / name), pa.table({"id": [2, 3]})
    mark = json.loads(subprocess.run([sys.executable, "-c", KILLED, path], capture_output=True).stdout)
    for _ in range(2):  # the second time, the file was closed but the state was not saved
        with TableAppender(path, table.schema, mark) as out:
            out.write(table)
            last = out.checkpoint()
        assert ids_in(path) == [0, 1, 2, 3]
    assert os.listdir(tmp_path) == [name]  # noqa: PTH208
    with TableAppender(path, table.schema) as out:
        out.write(table)
    assert ids_in(path) == [2, 3]
    with pytest.raises(ValueError, match="has changed"):
        TableAppender(path, table.schema, last)
    assert ids_in(path) == [2, 3]


def test_appending_to_standard_output(capsysbinary):
    with TableAppender("-", EVENTS.schema) as out:
        out.write(EVENTS[:1])
        assert capsysbinary.readouterr().out == b"id,others,score\n-1,1 2,0.5\n"
        assert out.checkpoint() == {}
