"""Real files against the standard library's csv module."""

import csv
import gzip
import io
from datetime import UTC, datetime

import numpy as np
import pytest

from densetide.io import Layout, read_rows

USGS = ("latitude", "longitude", "id", "time", None)
FILES = {  # delimiter, title rows, two coordinates, id, time and its format
    "awkward/berlin*": (
        ",",
        0,
        "Breitengrad [DG]",
        "Längengrad [DG]",
        None,
        "Inbetriebnahmedatum",
        "%m/%d/%y",
    ),
    "awkward/db_*": (";", 0, "BREITE", "LAENGE", "EVA_NR", None, None),
    "awkward/eccc*": (",", 3, "Latitude (Decimal Degrees)", "Longitude", "Climate ID", None, None),
    "awkward/inmet*": (";", 0, "VL_LATITUDE", "VL_LONGITUDE", "CD_ESTACAO", "DT_INICIO_OPERACAO", "%d/%m/%Y"),
    "awkward/italy*": (",", 0, "Latitude", "Longitude", None, None, None),
    "awkward/meteorite*": (",", 0, "reclat", "reclong", "id", None, None),
    "awkward/volcanoes*": (",", 0, "Latitude", "Longitude", "Number", None, None),
    "quakes/canada*": ("|", 0, "Latitude", "Longitude", "EventID", "Time", None),
    "quakes/japan*": (";", 0, "latitude", "longitude", None, "timestamp", None),
    "quakes/usgs_significant*": (",", 0, "Latitude", "Longitude", "ID", "Date", "%m/%d/%Y"),
    "quakes/usgs_[ao]*": (",", 0, *USGS),
    "quakes/ncss_*": (",", 0, *USGS),
    "quakes/ncss/*": (",", 0, *USGS),
}


def moment(cell, form):
    parsed = datetime.strptime(cell, form) if form and "/" in cell else datetime.fromisoformat(cell)
    return parsed.astimezone(UTC).replace(tzinfo=None) if parsed.tzinfo else parsed


@pytest.mark.parametrize("pattern", FILES)
def test_reads_as_the_reference_does(data, pattern):
    delimiter, titles, lat, lon, key, time, form = FILES[pattern]
    paths = sorted(data.glob(pattern))
    assert paths
    for path in paths:
        raw = gzip.decompress(path.read_bytes()) if path.suffix == ".gz" else path.read_bytes()
        lines = io.StringIO(raw.decode("utf-8-sig", "replace").lstrip("#"), newline="").readlines()
        records = list(csv.DictReader(lines[titles:], delimiter=delimiter))
        rows = read_rows([str(path)], Layout((lat, lon), key, time=time))
        expected = [[float(r[name].replace(",", ".") or "nan") for name in (lat, lon)] for r in records]
        np.testing.assert_array_equal(rows.coordinates, expected)
        if key:
            assert list(map(str, rows.ids.tolist())) == [record[key] for record in records]
        if time:
            assert rows.times.tolist() == [moment(record[time], form) for record in records]


def test_every_file_is_covered(data):
    covered = {path for pattern in FILES for path in data.glob(pattern)}
    assert covered == {p for name in ("awkward", "quakes") for p in (data / name).rglob("*") if p.is_file()}


def test_times_that_a_spreadsheet_mangled_are_refused(data):
    with pytest.raises(
        ValueError, match=r"line 2, column 'Time': '36:32.0' is a time without a date.*--time"
    ):
        read_rows([str(data / "awkward/italy_2016_excel_mangled.csv")], Layout(("Latitude",), time="Time"))
