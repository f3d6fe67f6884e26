import gzip
import io
import json
import subprocess
import sys
import uuid
from datetime import UTC, date, datetime
from decimal import Decimal
from functools import partial

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from pyarrow import parquet

from densetide.io import Dialect, Layout, read_ids, read_rows, rows_from_arrow

zipped = partial(gzip.compress, mtime=0)  # a time stamp would give each worker other test names

XY = Layout(("x", "y"), "id")
CLEAN = "id,x,y\n1,1.5,-2\n2,0.25,4\n"


@pytest.fixture
def read(tmp_path):
    def read(content, layout=XY, name="a.csv", **dialect):
        path = tmp_path / name
        path.write_bytes(content.encode() if isinstance(content, str) else content)
        return read_rows([str(path)], layout, Dialect(**dialect))

    return read


def workbook(*sheets):
    book = openpyxl.Workbook()
    for rows in sheets:
        sheet = book.create_sheet()
        for row in rows:
            sheet.append(row)
    book.save(file := io.BytesIO())
    return file.getvalue()


@pytest.mark.parametrize(
    "content",
    [
        CLEAN,
        CLEAN.rstrip(),
        CLEAN + "\x1a",
        "\ufeff" + CLEAN.replace("\n", "\r\n"),
        CLEAN.replace("\n", "\r"),
        CLEAN.replace(",", "\t"),
        CLEAN.replace(",", ", "),
        "#" + CLEAN.replace(",", "|"),
        CLEAN.replace(",", ";").replace(".", ","),
        CLEAN.replace("\n", ",,\n"),
        'Report, "2024\n\n' + CLEAN,
        " ID ,X,Y,,\n1,1.5,-2\n,,\n\n# a remark\n2,0.25,4,\n",
        "id,x,y\n1,1.5,-2\n,,\n2,0.25,4\n",
        "id,x,y\n1,1.5,-2\nid,x,y\n2,0.25,4\n",
        'id,x,y\n"1","1,5","\u22122"\n"2","0,25","4"\n',
        'id,n,x,y\n1,"a\n9,b,9,9\n",1.5,-2\n2,5" pipe,0.25,4\n',
        'id, n, x, y\n1, "a, b", "1.5", -2\n2, c, 0.25, 4\n',
        b"id,x,y,\xff\n1,1.5,-2,\x00\xfe\n2,0.25,4,\x1a\r\x80\n",
        zipped(CLEAN[:9].encode()) + zipped(CLEAN[9:].encode()),
        '{"id":1,"x":1.5,"y":-2}\n{"id":2,"x":0.25,"y":4}\n',
        '{"id":1,"x":1.5,"y":-2}\n{"id":2,"X":0.25,"y":4}\n',
        '\ufeff{"id":1.0,"x":1.5,"y":-2}\n\n{"y":"4","ID":"2","x":"0,25"}',
    ],
)
def test_files_as_people_save_them_read_like_the_clean_one(read, content):
    rows = read(content, name="a.txt")
    assert rows.ids.tolist() == [1, 2]
    assert rows.coordinates.tolist() == [[1.5, -2], [0.25, 4]]
    assert rows.coordinates.flags.c_contiguous


@pytest.mark.parametrize(
    ("content", "message"),
    [
        ("title\nid,x,z\n", "line 2: no column 'y'; the columns found are: 'id', 'x', 'z'"),
        ("id x y\n", "--delimiter"),
        ("id,x,y,x\n", "columns 2 and 4 are both named 'x'"),
        ("", "empty"),
        (CLEAN.encode("utf-16"), "--encoding"),
        (b"id,x,y\n\xe9,1,2\n", "line 2, column 'id'.*--encoding"),
        ('id,x,y\n1,"1,234",2\n', "line 2, column 'x': '1,234'.*--decimal"),
        ("id;x;y\n1;1,5;1.234\n", "line 2, column 'y': '1.234'.*--decimal"),
        ("id;x;y\n1;1.5;2.5\n2;1,5;1\n", "line 3, column 'x': '1,5'.*--decimal"),
        ('id,x,y,n\n1,1,2,"a\nb"\n\n2,abc,2,c\n', "a.txt, line 5, column 'x': 'abc' is not a number"),
        ("id,x,y\n1,1,2\n2,1,5,2\n", "line 3: the row has 4 cells"),
        ("id,x,y\n#1,1\n", "line 2: the row has 2 cells"),
        ("1,1,2\n2,3,4\nid,x,y\nk,5,6\n", "line 3: the header is here, below rows of data"),
        ("id,x,y\n1,1\n", "line 2: the row has 2 cells"),
        ('id,x,y,n\n1,1,2,"a\n2,1,2,"b"\n', "line 2: a quote opens"),
        ('id,x,y,n\n1,1,2,"a\n', "line 2: a quote opens"),
        ('id;x;y;n\n1;1;2;"a', "line 2: a quote opens"),
        ("id,x,y\n1,-inf,2\n", "largest magnitude"),
        ("id,x,y\n1,1e151,2\n", "largest magnitude"),
        ("id,x,y\n ,1,2\n", "line 2, column 'id'.* is not an id"),
        (zipped(CLEAN.encode())[:-6], "cut short"),
        ('{"id":1,"x":1,"z":2}\n', "no column 'y'"),
        ('{"id":1,"x":1,"y":[2]}\n', "line 1: column 'y' holds a list"),
    ],
)
def test_bad_input_is_named(read, content, message):
    with pytest.raises(ValueError, match=message):
        read(content, name="a.txt")


def test_limits_are_refused(read):
    with pytest.raises(ValueError, match="line 4: the line is longer than 4 MB"):
        read(CLEAN + "1" * 5_000_000)
    with pytest.raises(ValueError, match="line 1: the line is longer than 4 MB"):
        read("1" * 5_000_000)
    with pytest.raises(ValueError, match="more than 100,000 columns"):
        read("id,x,y" + "," * 100_000 + "\n")


@pytest.mark.parametrize(
    ("cells", "decimal", "expected"),
    [
        ("1,234;1.234,5", None, [1.234, 1234.5]),
        ("1,234.5;1,234", None, [1234.5, 1234]),
        ("1.234;2", None, [1.234, 2]),
        ("1.234;2", "comma", [1234, 2]),
        ("1,234;2", "point", [1234, 2]),
        ("1 234,5;1,5E3", None, [1234.5, 1500]),
        ("NA;", None, [np.nan, np.nan]),
    ],
)
def test_numbers(read, cells, decimal, expected):
    np.testing.assert_array_equal(read(f"id;x;y\n1;{cells}\n", decimal=decimal).coordinates[0], expected)


def test_a_late_row_settles_earlier_blocks(read, monkeypatch):
    monkeypatch.setattr("densetide.io.source.PIECE_BYTES", 16)
    rows = read("id;x;y\n" + "1;1,234;2\n" * 9 + "a;0,5;2\n")
    assert rows.coordinates[:, 0].tolist() == [1.234] * 9 + [0.5]
    assert rows.ids.to_pylist() == ["1"] * 9 + ["a"]


def test_options_name_the_encoding_and_the_delimiter(read):
    rows = read("id:x:y\né:1:2\n".encode("utf-16"), encoding="utf-16", delimiter=":")
    assert rows.ids.to_pylist() == ["é"]
    with pytest.raises(ValueError, match="--encoding"):
        Dialect(encoding="klingon")


@pytest.mark.parametrize("odd", ["007", "1" * 21, "NA", "+5", "-0", "0x1F", "1.0", " 7", "1e3"])
def test_ids_stay_as_typed(read, odd):
    assert read(f"id,x,y\n1,1,2\n{odd},1,2\n").ids.to_pylist() == ["1", odd]


@pytest.mark.parametrize(
    "cell",
    [
        "2024-03-31T14:05:00Z",
        "2024-03-31 14:05",
        "2024-03-31T23:05:00.000+0900",
        "2024-03-31 09:05:00 -05:00",
        "2024/03/31 14:05:00 UTC",
        "31.03.2024 14:05",
        "3/31/24 2:05 PM",
        "31-Mar-2024 14:05",
        "March 31st, 2024 2:05 pm",
        "Sun, 31 Mar 2024 14:05:00 GMT",
        "20240331T140500Z",
    ],
)
def test_dates(read, cell):
    rows = read(f"x;t\n1;{cell}\n", Layout(("x",), time="t"))
    assert rows.times.dtype == "datetime64[us]"
    assert rows.times.tolist() == [datetime(2024, 3, 31, 14, 5)]


def test_day_or_month_first_needs_evidence_or_the_option(read):
    layout, text = Layout(("x",), time="t"), "x,t\n1,01/02/2024\n"
    with pytest.raises(ValueError, match=r"line 2, column 't'.*--dates"):
        read(text, layout)
    assert read(text, layout, dates="dmy").times[0] == np.datetime64("2024-02-01")
    assert read(text + "1,01/13/2024\n", layout).times[0] == np.datetime64("2024-01-02")
    with pytest.raises(ValueError, match="--dates"):
        read(text + "1,01/13/2024\n1,13/01/2024\n", layout)


def test_only_a_delete_may_lack_weight_and_time(read):
    layout, text = Layout(("x",), "id", "w", "t", "op"), "id,x,w,t,op\n1,1,2,5.5,Upsert\n2,,,,d\n"
    rows = read(text, layout)
    assert (rows.ops.tolist(), rows.weights.tolist(), rows.times[0]) == ([False, True], [2, 0], 5.5)
    for row, column in [("3,1,,1,I", "w"), ("3,1,-1,1,I", "w"), ("3,1,1,,U", "t"), ("3,1,1,1,drop", "op")]:
        with pytest.raises(ValueError, match=f"line 4, column '{column}'"):
            read(text + row, layout)


def test_several_sources_join_and_remember_their_lines(tmp_path, monkeypatch):
    (tmp_path / "a.csv").write_text("id,x,y\n")
    (tmp_path / "b.csv").write_text("y,x,id\n\n5,6,k\n")
    monkeypatch.chdir(tmp_path)
    monkeypatch.setattr(sys, "stdin", io.TextIOWrapper(io.BytesIO(CLEAN.encode())))
    assert read_rows(["a.csv"], XY).coordinates.shape == (0, 2)
    rows = read_rows(["a.csv", "-", "b.csv"], XY).take([2, 1])
    assert rows.ids.to_pylist() == ["k", "2"]
    assert [rows.where(0), rows.where(1)] == ["b.csv, line 3", "standard input, line 3"]


def test_a_partitioned_parquet_folder(tmp_path):
    table = pa.table({"id": [1, 2], "X": [1.5, None], "y": [7, 8]})
    parquet.write_to_dataset(table, tmp_path, partition_cols=["y"])
    (tmp_path / "_SUCCESS").touch()
    rows = read_rows([str(tmp_path)], XY)
    np.testing.assert_array_equal(rows.coordinates, [[1.5, 7], [np.nan, 8]])


def test_workbooks(read):
    table = [["title"], [], ["ID", "x", "y"], [7, 0.1234567890123, 1], [], ["007", "2,5", 2]]
    sheet = [[], *([None, *row] for row in table)]
    rows = read(workbook(sheet), name="a.xlsx")
    assert rows.ids.to_pylist() == ["7", "007"]
    assert rows.coordinates.tolist() == [[0.1234567890123, 1], [2.5, 2]]
    assert rows.where(1).endswith("sheet 'Sheet1', row 7")
    two = workbook(sheet, [["id", "x", "y"]])
    with pytest.raises(ValueError, match="--sheet"):
        read(two, name="a.xlsx")
    assert len(read(two, name="a.xlsx", sheet="Sheet2")) == 0


def test_a_workbook_with_a_damaged_index_is_named(read):
    damaged = bytearray(workbook([["id", "x", "y"]]))
    entry = damaged.rindex(b"PK\1\2")
    damaged[entry + 9], damaged[entry + 46] = 8, 0x99  # a name marked as UTF-8 that is not
    with pytest.raises(ValueError, match=r"a.xlsx: cannot be read as .xlsx"):
        read(bytes(damaged), name="a.xlsx")


@pytest.mark.parametrize(
    ("ids", "expected"),
    [
        (pa.array([7.0]), 7),
        (pa.array([Decimal(7)]), 7),
        (pa.array([Decimal("1" * 21)]), "1" * 21),
        (pa.array([2**64 - 1], pa.uint64()), str(2**64 - 1)),
        (pa.array(["007"]).dictionary_encode(), "007"),
        (pa.array([uuid.UUID(int=5).bytes], pa.uuid()), str(uuid.UUID(int=5))),
    ],
)
@pytest.mark.parametrize("time", [date(2024, 3, 1), datetime(2024, 3, 1, tzinfo=UTC), "2024-03-01"])
def test_tables_from_a_database(ids, expected, time):
    table = pa.table({"id": ids, "x": [Decimal("0.1")], "y": ["2.5"], "t": [time]})
    rows = rows_from_arrow(table, Layout(("x", "y"), "id", time="t"), source="t")
    assert (rows.ids.tolist(), rows.coordinates.tolist()) == ([expected], [[0.1, 2.5]])
    assert rows.times[0] == np.datetime64("2024-03-01")


@pytest.mark.parametrize("ids", [[1.0, 1e17], [1, None], [1.0, None]])
def test_rounded_or_null_ids_are_refused(ids):
    with pytest.raises(ValueError, match="t, row 2, column 'id'"):
        rows_from_arrow(pa.table({"id": ids, "x": [1, 1], "y": [1, 1]}), XY, source="t")


@pytest.mark.parametrize("text", [CLEAN, "1\r\n\r\n2", "ID\n1\n2\n", json.dumps({"id": 1}) + '\n{"id":2}'])
def test_ids_to_delete(tmp_path, text):
    (path := tmp_path / "gone.txt").write_text(text)
    assert read_ids(str(path), "id").tolist() == [1, 2]


def test_a_table_without_the_id_column_is_not_taken_for_a_list(tmp_path):
    (path := tmp_path / "gone.csv").write_text(CLEAN)
    with pytest.raises(ValueError, match="no column 'key'"):
        read_ids(str(path), "key")


def test_csv_in_and_out_does_not_import_pandas():
    code = (
        "import sys, pyarrow as pa, densetide.io as io\n"
        "rows = io.read_rows(['-'], io.Layout(('x',), 'id', time='t')).take([0])\n"
        "io.write_table(pa.Table.from_arrays([rows.ids], ['id']), '-')\n"
        "print('pandas' in sys.modules)"
    )
    text = "id;x;t\n=a;1,5;31.01.2024\n\nb;NA;1.2.2024\n"
    done = subprocess.run([sys.executable, "-c", code], input=text, capture_output=True, text=True)
    assert done.stdout == "id\n'=a\nFalse\n"
