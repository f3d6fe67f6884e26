"""Parquet folders and the tables that are kept in them, as one machine and Dask list them."""

import json
import sys

import fsspec
import pyarrow as pa
import pytest
from commands import densetide
from deltalake import DeltaTable, write_deltalake
from pyarrow import parquet

from densetide.distributed.inputs import list_files
from densetide.io import Layout, read_ids, read_rows

X = Layout(("x",), "id")


def write(path, *ids):
    path.parent.mkdir(parents=True, exist_ok=True)
    parquet.write_table(pa.table({"id": ids, "x": ids}), path)


def on_one_machine(path):
    return read_rows([str(path)], X).ids.tolist()


def on_dask(url):
    tables = [parquet.read_table(pa.BufferReader(file.fs.cat(file.path))) for file in list_files(str(url))]
    return [key for table in tables for key in table["id"].to_pylist()]


def on_a_store(path):
    store = fsspec.filesystem("memory")
    store.put(str(path), "/folders/copy", recursive=True)
    try:
        return on_dask("memory://folders/copy")
    finally:
        store.rm("/folders", recursive=True)


everywhere = pytest.mark.parametrize("ids_in", [on_one_machine, on_dask, on_a_store])
locally = pytest.mark.parametrize("ids_in", [on_one_machine, on_dask])


@pytest.fixture
def table(tmp_path):
    """Ids 0 to 69 are left of 100. The files that held the others are still there."""
    rows = pa.table({"id": range(100), "x": range(100), "day": ["a b", "c"] * 50})
    write_deltalake(path := tmp_path / "lake" / "table", rows, partition_by=["day"])
    DeltaTable(path).delete("id >= 70")
    return path


@everywhere
def test_every_data_file_is_read_in_natural_order(tmp_path, ids_in):
    names = ["_k=1/a.pq", "day=2/part.2.parquet", "day=2/part.10.parquet", "day=10/p.c000", "day=10/q_0"]
    for number, name in enumerate(names):
        write(tmp_path / name, number)
    write(tmp_path / "_temporary" / "a.parquet", 99)
    for name in ("README", "README.md", "notes.txt", "schema.json", "_SUCCESS", ".a.crc"):
        (tmp_path / name).write_text("no rows")
    assert ids_in(tmp_path) == [0, 1, 2, 3, 4]


@everywhere
@pytest.mark.parametrize("name", ["late.csv", "part-1.json", "part-1.orc"])
def test_a_file_that_may_hold_rows_is_not_skipped(tmp_path, ids_in, name):
    write(tmp_path / "a.parquet", 1)
    (tmp_path / name).write_text("id,x\n2,2\n")
    with pytest.raises(ValueError, match=f"{name}: a folder is read as Parquet"):
        ids_in(tmp_path)


@locally
def test_links_are_followed_and_each_file_is_read_once(tmp_path, ids_in):
    root = tmp_path / "table"
    write(root / "day=1" / "a.parquet", 1)
    write(tmp_path / "archive" / "a.parquet", 2)
    write(tmp_path / "unrelated" / "a.parquet", 99)
    (root / "day=2").symlink_to(tmp_path / "archive")
    (root / "current").symlink_to(root / "day=1")
    (root / "day=1" / "up").symlink_to(tmp_path)
    (tmp_path / "archive" / "back").symlink_to(root)
    assert ids_in(root) == [1, 2]
    assert read_rows([str(root)], Layout(("day",))).coordinates.tolist() == [[1], [2]]
    assert on_dask(root / "day=*" / "*.parquet") == [1, 2]
    (root / "day=3").symlink_to(tmp_path / "unmounted")
    with pytest.raises(ValueError, match="day=3: the link leads nowhere"):
        ids_in(root)


@everywhere
def test_a_delta_table_is_read_by_its_log(table, ids_in):
    assert sorted(ids_in(table)) == sorted(ids_in(table.parent)) == list(range(70))


def test_parts_of_a_delta_table_are_read_by_its_log_too(table):
    for found in (
        on_one_machine(table / "day=c"),
        on_dask(table / "day=c"),
        on_dask(table / "*c" / "*.parquet"),
    ):
        assert sorted(found) == list(range(1, 70, 2))
    assert len(on_dask(table / "**" / "*.parquet")) == len(read_ids(str(table), "id")) == 70


def test_a_snapshot_follows_a_delta_table(table, tmp_path):
    command = (
        "refresh",
        table,
        "--id",
        "id",
        "--columns",
        "x",
        "--eps",
        1,
        "--state",
        tmp_path / "s",
        "--json",
    )
    assert densetide(*command).facts["rows"] == 70
    DeltaTable(table).delete("id >= 60")
    assert densetide(*command, "--snapshot").facts["deleted"] == 10


def test_a_stream_follows_appends_to_a_delta_table_and_refuses_rewrites(table, tmp_path):
    command = "stream", table, "--columns", "x", "--eps", 1, "--state", tmp_path / "s", "--json"
    assert densetide(*command).facts["learned"] == 70
    write_deltalake(table, pa.table({"id": [200], "x": [200], "day": ["c"]}), mode="append")
    assert densetide(*command).facts["learned"] == 1
    DeltaTable(table).update({"x": "x + 1000"})
    done = densetide(*command)
    assert done.code and "the Delta table has rewritten" in done.err


def test_appends_to_a_delta_table_keep_their_order(tmp_path):
    for key in range(6):
        write_deltalake(tmp_path, pa.table({"id": [key], "x": [key]}), mode="append")
    assert on_one_machine(tmp_path) == list(range(6))


@pytest.mark.parametrize(
    ("setting", "named"),
    [
        ({"delta.enableDeletionVectors": "true"}, "deletion vectors"),
        ({"delta.columnMapping.mode": "name"}, "column mapping"),
    ],
)
def test_delta_features_that_change_the_rows_are_refused_by_name(tmp_path, setting, named):
    write_deltalake(tmp_path, pa.table({"id": [1], "x": [1]}), configuration=setting)
    with pytest.raises(ValueError, match=f"a Delta table with {named}"):
        on_one_machine(tmp_path)


def test_a_delta_table_names_the_extra(table, monkeypatch):
    monkeypatch.setitem(sys.modules, "deltalake", None)
    with pytest.raises(ImportError, match=r"\[delta\]"):
        on_one_machine(table)


@locally
@pytest.mark.parametrize("within", ["", "table", "table/data"])
@pytest.mark.parametrize(
    ("marker", "named"), [("metadata/v1.metadata.json", "Iceberg"), (".hoodie/hoodie.properties", "Hudi")]
)
def test_other_table_formats_are_refused_by_name(tmp_path, ids_in, within, marker, named):
    write(tmp_path / "table" / "data" / "a.parquet", 1)
    (path := tmp_path / "table" / marker).parent.mkdir()
    path.write_text(json.dumps({}))
    with pytest.raises(ValueError, match=f"{named} table"):
        ids_in(tmp_path / within)
