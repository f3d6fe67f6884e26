"""Files that could be read as other rows than they hold: each is read right, or refused by its line."""

import csv
import io
import zipfile
from datetime import datetime

import numpy as np
import openpyxl
import pyarrow as pa
import pytest
from commands import densetide, read_csv
from pyarrow import parquet

from densetide.io import Layout, follow_rows, read_ids, read_rows, rows_from_arrow

XY = Layout(("x", "y"), "id")
GEO = "--id", "id", "--lat", "lat", "--lon", "lon", "--eps", "1km"
PAIR = [
    ("id", "place", "lat", "lon"),
    ("a", '"North quay', "10.000", "20"),
    ("b", "beach", "10.001", "20"),
    ("c", "dune", "10.002", "20"),
    ("d", 'pipe of 12"', "40", "50"),
    ("e", "reef", "10.003", "20"),
]


@pytest.fixture(autouse=True)
def in_scratch_folder(tmp_path, monkeypatch):
    monkeypatch.chdir(tmp_path)


def save(name, rows, delimiter=","):
    """Cells are joined as they are, with no quoting."""
    if name.endswith(".xlsx"):
        book = openpyxl.Workbook()
        for row in rows:
            book.active.append(row)
        book.save(name)
    else:
        with open(name, "w", encoding="utf-8") as file:  # noqa: PTH123
            file.writelines(delimiter.join(map(str, row)) + "\n" for row in rows)
    return name


def streamed(name, layout=XY):
    blocks = list(follow_rows(name, layout))
    points = [point for block in blocks for point in block.rows.coordinates.tolist()]
    return points, [problem for block in blocks for problem in block.problems]


@pytest.mark.parametrize("delimiter", "\t,;|")
@pytest.mark.parametrize(("count", "clusters"), [(5, "0 0 0 -1 0"), (3, "0 0 0")])
def test_stray_quotes_join_no_rows(tmp_path, delimiter, count, clusters):
    name = save("a.txt", PAIR[: count + 1], delimiter)
    done = densetide("refresh", name, *GEO, "--min-samples", 2, "--state", "s", "--labels", "l.csv")
    assert done.code == 0, done.err
    found = {row["id"]: row["cluster"] for row in read_csv(tmp_path / "l.csv")}
    assert found == dict(zip("abcde", clusters.split(), strict=False))
    facts = densetide("stream", name, *GEO, "--json").facts
    assert (facts["learned"], facts["bad"]) == (count, 0)


@pytest.mark.parametrize("piece", [16, 100, 1 << 20])
@pytest.mark.parametrize("at", [0, 1, 3])
def test_stray_quotes_in_any_column_of_a_long_tsv_beside_true_ones(monkeypatch, piece, at):
    monkeypatch.setattr("densetide.io.source.PIECE_BYTES", piece)
    notes = {
        3: '"Old',
        40: 'a 12"',
        50: '"two\nlines"',
        60: '"',
        63: '"',
        70: '"open',
        80: '"a\tb"',
        90: '"end',
    }
    rows = [["id", "x", "y"], *([row, row, -row] for row in range(100))]
    for number, row in enumerate(rows):
        row.insert(at, notes.get(number, "note"))
    name, expected = save("a.tsv", rows, "\t"), [[row, -row] for row in range(100)]
    assert read_rows([name], XY).coordinates.tolist() == expected
    assert streamed(name) == (expected, [])


def test_a_bad_row_between_stray_quotes_is_the_only_one_lost():
    rows = [("id", "n", "x", "y"), (1, '"a', 1, 1), (2, "b"), (3, "c", 3, 3), (4, 'd"', 4, 4)]
    points, problems = streamed(save("a.tsv", rows, "\t"))
    assert points == [[1, 1], [3, 3], [4, 4]]
    assert problems == ["a.tsv, line 3: the row has 2 cells, but the header has 4"]


def test_stray_quotes_on_one_line_of_a_tsv():
    name = save("a.tsv", [("id", "n", "x", "y", "m"), (1, '"a', 2, 3, '12"')], "\t")
    assert read_rows([name], XY).coordinates.tolist() == [[2, 3]]


@pytest.mark.parametrize("delimiter", "\t,")
def test_a_cell_that_spans_lines_is_one_cell_unless_its_lines_are_rows(delimiter):
    def read(note):
        with open("a.txt", "w", newline="") as file:  # noqa: PTH123
            rows = [("id", "x", "y", "note"), (1, 1, 2, note.replace(",", delimiter)), (2, 3, 4, "")]
            csv.writer(file, delimiter=delimiter).writerows(rows)
        return read_rows(["a.txt"], XY).coordinates.tolist()

    for note in ("a\nb", "a\nb,c,d,e", "a\n9,9,9,b\nc"):
        assert read(note) == [[1, 2], [3, 4]]
    with pytest.raises(ValueError, match="line 2: the quotes here and on line 3"):
        read("a\n9,9,9,b")


def test_an_address_is_not_split_into_rows():
    def read(address):
        return read_rows([save("a.csv", [("id", "at", "x"), (1, f'"{address}"', 5)])], Layout(("x",), "id"))

    assert read("High St,\nLeeds, UK").coordinates.tolist() == [[5]]
    with pytest.raises(ValueError, match="line 2: the quotes"):
        read("High St, 12\nLeeds, UK")


@pytest.mark.parametrize("name", ["a.data", "a.xlsx"])
@pytest.mark.parametrize("command", [("refresh", "--state", "s", "--eps", 2), ("stream",), ("suggest",)])
@pytest.mark.parametrize("place", [0, 2])
@pytest.mark.parametrize("row", [(1, 2, 9), (2, 1, 1)])
def test_a_row_of_values_is_not_taken_for_the_header(name, command, place, row):
    rows = [(5, 5, 7), (5, 6, 7), (20, 20, 8), (20, 21, 8)]
    rows.insert(place, row)
    done = densetide(*command, save(name, rows), "--columns", "1,2")
    assert done.code and "the file has no header" in done.err


def test_numbers_do_not_pick_a_row_below_the_real_header():
    with pytest.raises(ValueError, match="the columns found are: 'x', 'y', 'z'"):
        read_rows([save("a.csv", ["xyz", (1, 2, 3), (4, 5, 6)])], Layout(("1", "2")))


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize(
    "top",
    [
        [(0, 1, 2)],
        [("", 0, 1)],
        [("Sales",), (2024,), (2019, 2020, 2021)],
        [("A", "B", "C"), ("n", 1990, 2000)],
    ],
)
def test_a_header_may_be_numbers(name, top):
    names = top[-1][1:]
    rows = read_rows([save(name, [*top, (7, *names), (), (8, 5, 6)])], Layout(tuple(map(str, names))))
    assert rows.coordinates.tolist() == [list(names), [5, 6]]


def test_a_repeated_header_of_years_is_no_row():
    name = save("a.csv", [("id", 2020, 2021), ("a", 1, 2)] * 2)
    assert read_rows([name], Layout(("2020", "2021"))).coordinates.tolist() == [[1, 2], [1, 2]]


@pytest.mark.parametrize(("column", "ids"), [("id", ["CA", "ID", "NY"]), ("0", [5, 0, 7])])
def test_a_list_to_delete_may_hold_the_name_of_the_id_column(column, ids):
    assert read_ids(save("gone.txt", [[key] for key in ids]), column).tolist() == ids


@pytest.mark.parametrize(
    ("kind", "value", "shown"),
    [
        (pa.timestamp("us"), 2**63 - 1, "infinity"),
        (pa.timestamp("us", "UTC"), 1 - 2**63, "-infinity"),
        (pa.timestamp("ns"), 2**63 - 1, "infinity"),
        (pa.timestamp("ns"), 1 - 2**63, "-infinity"),
        (pa.timestamp("ms"), 2**62, "146140482-04-24"),
        (pa.timestamp("s"), 2**64 // 10**6, "586524-01-19"),
        (pa.date32(), 2**31 - 1, "infinity"),
        (pa.date32(), 2932896, "9999-12-31"),
        (pa.date64(), 253402214400000, "9999-12-31"),
    ],
)
def test_infinite_and_overflowing_times_are_bad_rows(kind, value, shown):
    table = pa.table({"x": [1, 2], "t": pa.array([0, value], kind)})
    with pytest.raises(ValueError, match=f"t, row 2, column 't': '{shown}.* is a placeholder"):
        rows_from_arrow(table, Layout(("x",), time="t"), source="t")


@pytest.mark.parametrize("name", ["a.parquet", "a.csv", "a.xlsx"])
def test_the_year_9999_is_refused_by_refresh_and_left_out_by_stream(name):
    times = [datetime(2024, 3, 1), datetime(9999, 12, 31), datetime(2024, 3, 2)]
    if name == "a.parquet":
        table = pa.table({"x": [1, 2, 3], "t": times})
        parquet.write_table(table, name, use_deprecated_int96_timestamps=True, store_schema=False)
    else:
        save(name, [("x", "t"), *zip([1, 2, 3], times, strict=True)])
    done = densetide(
        "refresh", name, "--columns", "x", "--time", "t", "--window", "9d", "--eps", 1, "--state", "s"
    )
    assert done.code and "column 't': '9999-12-31" in done.err
    points, problems = streamed(name, Layout(("x",), time="t"))
    assert (points, len(problems)) == ([[1], [3]], 1)


def test_a_row_with_a_placeholder_can_be_deleted():
    name = save("a.csv", [("id", "x", "t", "op"), (1, 1, "9999-12-31", "delete")])
    assert read_rows([name], Layout(("x",), "id", time="t", op="op")).ops.tolist() == [True]


POINTS = (np.random.default_rng(0).normal(0, 0.2, (40, 2)) + np.repeat([[10, 10], [20, 30]], 20, 0)).round(3)
TABLE = [("id", "x", "y"), *((f"p{row}", *point) for row, point in enumerate(POINTS.tolist()))]
SUMS, MEANS = POINTS.sum(axis=0).round(3).tolist(), POINTS.mean(axis=0).round(2).tolist()


@pytest.mark.parametrize("name", ["a.csv", "a.xlsx"])
@pytest.mark.parametrize("key", [(), ("--id", "id")])
def test_a_total_is_refused_by_refresh_and_left_out_by_stream(tmp_path, name, key):
    options = *key, "--columns", "x,y", "--scale", "minmax", "--eps", 0.1, "--json"
    save(name, [*TABLE, ("Total", *SUMS), (), ("", "", "")])
    done = densetide("refresh", name, save("b.csv", TABLE[:3]), *options, "--state", "s")
    assert done.code and "42: this row is a total" in done.err and name in done.err
    assert not (tmp_path / "s").exists()
    facts = densetide("stream", name, *options, "--min-weight", 3).facts
    assert (facts["learned"], facts["bad"], facts["clusters"]) == (40, 1, 2)


@pytest.mark.parametrize("piece", [20, 1 << 20])
@pytest.mark.parametrize("layout", [XY, Layout(("x", "y"))])
@pytest.mark.parametrize(
    "last",
    [
        [("Grand Total", *np.round(SUMS))],
        [("Gesamtergebnis", SUMS[0], MEANS[1])],
        [("TOTALS:", 5000, 9000)],
        [("Σύνολο", *SUMS)],
        [("Summe", *SUMS), ("Average", *MEANS)],
    ],
)
def test_totals_in_other_words(monkeypatch, piece, layout, last):
    monkeypatch.setattr("densetide.io.source.PIECE_BYTES", piece)
    points, problems = streamed(save("a.csv", [*TABLE, *last]), layout)
    assert (points, len(problems)) == (POINTS.tolist(), len(last))


@pytest.mark.parametrize(
    "rows",
    [
        [*TABLE, ("Total", 20.1, 29.9)],
        [*TABLE, ("Total", 15, 20)],
        [*TABLE, ("Total", 60, 70)],
        [*TABLE, ("far", *np.round(SUMS))],
        [TABLE[0], ("a", 0, 1), ("b", 1, 0), ("Total", 1, 1)],
        [TABLE[0], *((row, row, row) for row in (1, 1, 2, 4, 8, 16, 32, 64))],
        [TABLE[0], *((row, 1, 1) for row in range(9)), (9, 9, 9)],
    ],
)
def test_rows_that_only_resemble_totals_are_kept(rows):
    assert len(read_rows([save("a.csv", rows)], XY)) == len(rows) - 1


def with_results(name, result):
    """Openpyxl saves each formula without a result."""
    with zipfile.ZipFile(name) as old, zipfile.ZipFile(file := io.BytesIO(), "w") as new:
        for member in old.namelist():
            new.writestr(member, old.read(member).replace(b"<v />", result).replace(b"<v></v>", result))
    with open(name, "wb") as saved:  # noqa: PTH123
        saved.write(file.getvalue())
    return name


def test_a_formula_without_a_saved_value_is_refused_where_it_is_used():
    rows = [(), (None, "id", "x", "y", "z"), (None, "a", 1, 2, "=1+1"), (None, "b", 3, "=2+2", 5)]
    name = save("a.xlsx", rows)
    assert read_rows([name], Layout(("x",), "id")).coordinates.tolist() == [[1], [3]]
    with pytest.raises(ValueError, match="cell D4: the formula has no saved value"):
        read_rows([name], XY)
    with pytest.raises(ValueError, match="cell D4"):
        read_rows([with_results(name, b"<v>0</v>")], XY)  # as XlsxWriter saves them
    assert read_rows([with_results(save(name, rows), b"<v>4</v>")], XY).coordinates.tolist() == [
        [1, 2],
        [3, 4],
    ]
