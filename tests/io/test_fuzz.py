import csv
import gzip
import io
import os
import random
import re
import zipfile
from unittest import mock

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from hypothesis import given, reject, settings
from hypothesis import strategies as st
from pyarrow import parquet

from densetide.io import Layout, follow_rows, read_rows

ROUNDS = int(os.environ.get("DENSETIDE_FUZZ_ROUNDS", "120"))
TEXT = st.text('ab1 ,;|\t"\n\r#é', max_size=6)
SPLINTERS = [*(bytes([byte]) for byte in b'",;\n\r\0\xff{}[ .-e0'), b"NaN", b"null", b"9" * 30, b"\r\n", b""]


@settings(max_examples=ROUNDS)
@given(
    rows=st.lists(st.tuples(TEXT.map("k{}".format), TEXT, st.floats(-1e150, 1e150)), max_size=8),
    delimiter=st.sampled_from(",;\t|"),
    quoting=st.sampled_from([csv.QUOTE_MINIMAL, csv.QUOTE_ALL]),
    piece=st.sampled_from([3, 17, 1 << 20]),
)
def test_any_valid_csv_reads_back_however_it_is_cut(tmp_path, rows, delimiter, quoting, piece):
    if any(re.search(rf"[{delimiter}][ ,]*1[1 ,\r]*\n", cell) for row in rows for cell in row[:2]):
        reject()  # the cell's first line may be a row by itself, number and all
    with (path := tmp_path / "a.csv").open("w", newline="", encoding="utf-8") as file:
        csv.writer(file, delimiter=delimiter, quoting=quoting).writerows([("id", "note", "x"), *rows])
    with mock.patch("densetide.io.source.PIECE_BYTES", piece):
        read = read_rows([str(path)], Layout(("x",), "id"))
    assert read.ids.tolist() == [row[0] for row in rows]
    assert read.coordinates[:, 0].tolist() == [row[2] for row in rows]


def sample(name):
    text = b'id,x,t,n\n1,1.5,2024-03-31,"a,b"\n2,-2,31/03/2024 10:00,\n3,,2024-04-01T00:00Z,c\n'
    file = io.BytesIO()
    if name == "a.parquet":
        parquet.write_table(pa.table({"id": ["a", "b"], "x": [1.5, 2], "t": [1, 2]}), file)
    elif name == "a.xlsx":
        book = openpyxl.Workbook()
        for row in (["id", "x", "t"], [1, 1.5, 2]):
            book.active.append(row)
        book.save(dated := io.BytesIO())
        with zipfile.ZipFile(dated) as saved, zipfile.ZipFile(file, "w") as undated:  # the same every run
            for member in sorted(set(saved.namelist()) - {"docProps/core.xml", "xl/theme/theme1.xml"}):
                undated.writestr(zipfile.ZipInfo(member), saved.read(member))
    elif name == "a.jsonl":
        file.write(b'{"id":1,"x":1.5,"t":"2024-03-31"}\n{"id":2,"x":null,"t":"2024-04-01"}\n')
    else:
        file.write(gzip.compress(text, mtime=0) if name.endswith(".gz") else text)
    return file.getvalue()


@pytest.mark.parametrize("name", ["a.csv", "a.csv.gz", "a.jsonl", "a.parquet", "a.xlsx"])
def test_damage_gives_a_message_or_the_same_rows_both_ways(tmp_path, name):
    chance, path, layout = random.Random(0), tmp_path / name, Layout(("x",), "id", time="t")
    original = sample(name)
    for _ in range(ROUNDS):
        damaged = bytearray(original)
        for _ in range(chance.randint(1, 3)):
            at, splinter = chance.randrange(len(damaged)), chance.choice(SPLINTERS)
            damaged[at : at + chance.choice([0, 1, len(splinter)])] = splinter
        path.write_bytes(damaged)
        os.utime(path, (0, 0))
        try:
            blocks = list(follow_rows(str(path), layout))
            rows = read_rows([str(path)], layout)
        except ValueError as error:
            assert name in str(error), bytes(damaged)
        else:
            assert not any(block.problems for block in blocks)
            streamed = np.concatenate([np.empty((0, 1)), *(block.rows.coordinates for block in blocks)])
            np.testing.assert_array_equal(streamed, rows.coordinates)
