"""In a process whose memory is capped, input past a limit is refused, and input within the limits works."""

import gzip
import json
import resource
import signal
import struct
import subprocess
import sys
import time
import zipfile
import zlib
from contextlib import closing

import openpyxl
import pyarrow as pa
import pytest
from commands import COMMAND, densetide, densetide_process

from densetide import IncrementalDBSCAN
from densetide.model.file import FileStore
from densetide.model.parts import Key

ROWS = "--columns", "x,y", "--eps", 1


def capped(*arguments):
    result = densetide_process(
        *arguments, preexec_fn=lambda: resource.setrlimit(resource.RLIMIT_DATA, (1 << 30,) * 2), timeout=120
    )
    assert result.code == 1 and "Traceback" not in result.err, result.err
    return result.err


def workbook(path, far_cell=None, value=None):
    book = openpyxl.Workbook()
    for row in (["x", "y"], [1, 2]):
        book.active.append(row)
    if far_cell:
        book.active[far_cell].value, book.active[far_cell].number_format = value, "0.00"
    book.save(path)
    return path


@pytest.mark.parametrize("start", [b"", b"x,y\n1,2\n", b'{"x": 1, "y": 2}\n{"x": "'])
def test_a_line_of_four_gigabytes(tmp_path, start):
    (tmp_path / "in.gz").write_bytes(gzip.compress(start) + gzip.compress(b"1" * (1 << 22)) * 1024)
    assert "longer than 4 MB" in capped("refresh", tmp_path / "in.gz", "--state", tmp_path / "s", *ROWS)


def test_a_million_columns(tmp_path):
    (tmp_path / "in.csv").write_text("x,y" + ",z" * 10**6 + "\n1,2\n")
    assert "100,000" in capped("refresh", tmp_path / "in.csv", "--state", tmp_path / "s", *ROWS)


def test_a_magnitude_whose_square_overflows(tmp_path):
    (tmp_path / "in.csv").write_text("x,y\n1,2\n3,1e200\n")
    assert "line 3, column 'y'" in capped("refresh", tmp_path / "in.csv", "--state", tmp_path / "s", *ROWS)


def test_a_state_that_claims_a_huge_array(tmp_path):
    arrays = [{"name": "coordinates", "dtype": "<f8", "shape": [10**11, 2]}]
    header = json.dumps({"engine": "exact", "facts": {}, "arrays": arrays}).encode()
    (tmp_path / "s").write_bytes(struct.pack("<12sIQ", b"DENSETIDE\r\n", 1, len(header)) + header + bytes(99))
    assert "damaged" in capped("info", tmp_path / "s")


@pytest.mark.parametrize("key", [Key("head"), Key("run", 1)], ids=["head", "run"])
def test_a_part_that_unpacks_to_gigabytes(tmp_path, key):
    IncrementalDBSCAN(1, 2).fit([[0], [1]]).save(tmp_path / "s")
    if key.kind == "head":
        bomb = struct.pack("<Q", 1 << 32) + pa.compress(bytes(1 << 24), "zstd", asbytes=True) * 256
        bomb += struct.pack("<I", zlib.crc32(bomb))
    else:
        deflater = zlib.compressobj()
        start, more = (
            deflater.compress(bytes(1 << 22)) + deflater.flush(zlib.Z_FULL_FLUSH) for _ in range(2)
        )
        bomb = start + more * 1024
    with closing(FileStore(tmp_path / "s")) as store:
        store.open(writing=True)
        store.commit([(key, bomb)])
    assert "damaged" in capped("history", tmp_path / "s")


def test_a_value_in_the_far_corner_of_a_sheet(tmp_path):
    path = workbook(tmp_path / "in.xlsx", "XFD1048576", 1)
    assert "as far as XFD1048576" in capped("refresh", path, "--state", tmp_path / "s", *ROWS)


def test_formatting_there_is_no_reason_to_refuse(tmp_path):
    path = workbook(tmp_path / "in.xlsx", "XFD1048576")
    assert densetide("refresh", path, "--state", tmp_path / "s", *ROWS, "--json").facts["rows"] == 1


def test_ctrl_c_leaves_a_large_workbook_unread(tmp_path):
    rows = b"".join(b'<row r="%d">%s</row>' % (row, b"<c><v>1.5</v></c>" * 12) for row in range(3, 600_000))
    with (
        zipfile.ZipFile(workbook(tmp_path / "small.xlsx")) as small,
        zipfile.ZipFile(tmp_path / "in.xlsx", "w", zipfile.ZIP_DEFLATED, compresslevel=1) as large,
    ):
        for name in small.namelist():
            large.writestr(name, small.read(name).replace(b"</sheetData>", rows + b"</sheetData>"))
    arguments = "refresh", tmp_path / "in.xlsx", "--state", tmp_path / "s", *ROWS
    process = subprocess.Popen([*COMMAND, *map(str, arguments)], stderr=subprocess.PIPE, text=True)
    while process.poll() is None and not (tmp_path / ".s.lock").exists():
        time.sleep(0.01)
    time.sleep(0.3)
    process.send_signal(signal.SIGINT)
    assert "Traceback" not in process.communicate()[1]
    assert process.returncode == 130 and not (tmp_path / "s").exists()


WIDEST_ROWS = """
import resource, sys
import numpy as np
from densetide import IncrementalDBSCAN, LeaDenStream, load, suggest_parameters

def use(X):
    {}

use(np.repeat([[0.0], [1.0]], 200, axis=1))  # loads the kernels, before the cap
with open("/proc/self/statm") as sizes:
    mapped = int(sizes.read().split()[0]) * resource.getpagesize()
resource.setrlimit(resource.RLIMIT_AS, (mapped + (768 << 20),) * 2)
use(np.repeat([[0.0], [1.0]], 65_536, axis=1))
"""
STREAM = """
    model = LeaDenStream({}, n_jobs=1).fit(X)
    model.partial_fit(X).save(sys.argv[1])
    assert load(sys.argv[1]).partial_fit(X).predict(X).tolist() == [0, 1]
"""
USES = {
    "exact": """
    model = IncrementalDBSCAN(1, 2, n_jobs=1).fit(X)
    model.update(X, delete=[1])
    model.save(sys.argv[1])
    assert load(sys.argv[1]).predict(X).tolist() == model.predict(X).tolist() == [0, -1]
    """,
    "suggest": "assert suggest_parameters(X, n_jobs=1).rows == 2",
    "stream": STREAM.format("1, 1.5"),
    "stream with a window": STREAM.format("1, 1.5, window=100"),
    "automatic stream": STREAM.format("'auto'"),
}


@pytest.mark.skipif(sys.platform != "linux", reason="needs a cap on address space")
@pytest.mark.parametrize("name", USES)
def test_two_rows_of_the_most_columns_reserve_little(name, tmp_path):
    program = WIDEST_ROWS.format(USES[name].strip())
    done = subprocess.run([sys.executable, "-c", program, tmp_path / "state"], capture_output=True, text=True)
    assert done.returncode == 0, done.stderr
